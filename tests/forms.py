"""Calls of `compute` ops in each of their forms. A form gives each call's outputs, with None for an unwanted one."""

import ctypes
import math
from dataclasses import dataclass

import numpy as np
from onnx import helper
from onnxruntime import InferenceSession, OrtValue
from support import ROOT, declared, model_of

from opgen.analysis import analyse
from opgen.loading import import_package
from opgen.runtime.python.math import numpy_form
from opgen.runtime.python.model import attribute_checks
from opgen.toolchain.cache import cached_package
from opgen.verify.subject import session_options


@dataclass
class Call:
    ops: object
    op: object
    """As it was analysed."""
    inputs: list
    """None for an omitted one."""
    attributes: dict
    wanted: list | None = None
    shapes: str = "rank"
    """What a model says of its inputs: their `sizes`, their `rank` or `nothing`."""

    def __post_init__(self):
        self.wanted = self.wanted or [True] * len(self.op.outputs)


def _model(calls):
    """A node for each call, and the feed."""
    nodes, inputs, outputs, feed = [], [], [], {}
    for number, call in enumerate(calls):
        names = ["" if array is None else f"in{number}_{at}" for at, array in enumerate(call.inputs)]
        results = [f"out{number}_{at}" if wanted else "" for at, wanted in enumerate(call.wanted)]
        given = [each for each in call.op.attributes if each.name in call.attributes]
        keywords = {each.parameter: call.attributes[each.name] for each in given}
        nodes.append(getattr(call.ops.nodes, call.op.function_name)(names, results, **keywords))
        outputs += map(helper.make_empty_tensor_value_info, filter(None, results))
        for name, array in zip(names, call.inputs, strict=True):
            if name:
                feed[name] = np.array(array, order="C")
                shape = {"sizes": array.shape, "rank": [None] * array.ndim, "nothing": None}[call.shapes]
                inputs.append(declared(name, array.dtype, shape))
    return model_of(calls[0].ops, nodes, inputs, outputs), feed


def _options(threads):
    options = session_options(threads)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _array(value):
    dtype, shape = helper.tensor_dtype_to_np_dtype(value.element_type()), value.shape()
    size = math.prod(shape) * dtype.itemsize
    return np.frombuffer(ctypes.string_at(value.data_ptr(), size) if size else b"", dtype).reshape(shape)


def _run(session, feed, calls):
    """Through OrtValues, since `run` knows no bfloat16."""
    values = {
        name: OrtValue.ortvalue_from_numpy_with_onnx_type(array, helper.np_dtype_to_tensor_dtype(array.dtype))
        for name, array in feed.items()
    }
    results = iter(session.run_with_ort_values(None, values))
    return [[_array(next(results)) if wanted else None for wanted in call.wanted] for call in calls]


def in_kernel(calls, threads=1, has_arena=True):
    (model, feed), options = _model(calls), _options(threads)
    options.enable_cpu_mem_arena = options.enable_mem_pattern = has_arena
    return _run(calls[0].ops.session(model, options), feed, calls)


def in_onnx(calls):
    model, feed = _model(calls)
    return _run(InferenceSession(calls[0].ops.portable(model).SerializeToString(), _options(1)), feed, calls)


def _in_numpy(call):
    return numpy_form.compute(call.op, call.inputs, call.attributes, call.wanted)


def _in_torch(call, device=None):
    """This form computes every output, wanted or not. Given a device, the op's own kernel runs there."""
    import ml_dtypes
    import torch

    from opgen.runtime.python.torch import form as torch_form
    from opgen.runtime.python.torch.arguments import flat_outputs

    def tensor(array):
        if array.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(array.astype(np.float32)).bfloat16()
        return torch.from_numpy(array.copy())

    def array(tensor):
        return tensor.float().numpy().astype(ml_dtypes.bfloat16) if tensor.dtype == torch.bfloat16 else tensor.numpy()

    inputs = [*call.inputs, *[None] * (len(call.op.inputs) - len(call.inputs))]
    values = attribute_checks.resolve(call.op, call.attributes)
    tensors = [None if each is None else tensor(each).to(device) for each in inputs]
    if device:
        keywords = {each.parameter: values[each.name] for each in call.op.attributes}
        outputs = flat_outputs(call.op, getattr(call.ops.torch, call.op.function_name)(*tensors, **keywords))
    else:
        dtypes = (None if each is None else each.dtype.name for each in inputs)
        outputs = torch_form.compute(call.op, call.op.signature_for(dtypes, values), tensors, values)
    return [array(output.cpu()) if wanted else None for output, wanted in zip(outputs, call.wanted, strict=True)]


def in_torch_kernel(calls, device):
    return [_in_torch(call, device) for call in calls]


FORMS = {
    "kernel": in_kernel,
    "numpy": lambda calls: list(map(_in_numpy, calls)),
    "torch": lambda calls: list(map(_in_torch, calls)),
    "onnx": in_onnx,
}


def language_runner(form):
    """Calls the ops of tests/language by name, in one form."""
    ops = import_package(cached_package(ROOT / "tests" / "language", options={"OPGEN_HIGHEST_ISA": "avx2"}).folder)

    analysed = {op.function_name: op for op in analyse(ROOT / "tests" / "language").project.ops}

    def run(function, *inputs, wanted=None, **attributes):
        return FORMS[form]([Call(ops, analysed[function], list(inputs), attributes, wanted, shapes="sizes")])[0]

    return run


def same(got, expected, dtype):
    np.testing.assert_array_equal(got, np.asarray(expected, dtype), strict=True)
