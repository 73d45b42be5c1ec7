"""The cases of onnx's own node tests that ONNX Runtime passes."""

import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from fusing.batches import Case, plain_session
from opgen.models.runtime_schemas import newest_ir, newest_opset


def _array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _agrees(found, expected, case):
    if isinstance(expected, list):
        return len(found) == len(expected) and all(_agrees(a, b, case) for a, b in zip(found, expected, strict=True))
    found, expected = np.asarray(found), np.asarray(_array(expected))
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return False
    is_float = expected.dtype.kind == "f"
    return np.allclose(found, expected, case.rtol, case.atol, True) if is_float else np.array_equal(found, expected)


def node_cases(every):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = sorted(collect_testcases(), key=lambda case: case.name)
    for case in found[::every]:
        model, (inputs, outputs) = case.model, case.data_sets[0]
        model.ir_version = newest_ir(model.ir_version)
        for entry in model.opset_import:
            entry.version = newest_opset(entry.domain, entry.version)
        arrays = (each if isinstance(each, list) else np.asarray(_array(each)) for each in inputs)
        feed = dict(zip((each.name for each in model.graph.input), arrays, strict=False))

        def judge(feed, results, case=case, outputs=outputs):
            return None if _agrees(results, list(outputs), case) else f"it gives {results}, not {outputs}"[:1500]

        try:
            passes = not judge(feed, plain_session(model).run(None, feed))
        except Exception:
            continue
        if passes:
            yield Case(case.name, model, [feed], judge)
