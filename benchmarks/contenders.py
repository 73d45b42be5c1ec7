"""Each way to compute a case, as a call that can be timed. Every one is checked against torch first."""

import hashlib
import inspect
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from opgen.verify.subject import plain_session, session_options
from opgen.verify.timing import bound_call, packed

EXPORTS = Path(__file__).resolve().parent.parent / "build" / "exports"


def model_of(nodes, feed, outputs, weights=None):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
        for name, each in feed.items()
    ]
    initializers = [numpy_helper.from_array(each, name) for name, each in (weights or {}).items()]
    graph = helper.make_graph(
        nodes, "case", inputs, list(map(helper.make_empty_tensor_value_info, outputs)), initializers
    )
    imports = {"": 23} | {node.domain: 1 for node in nodes if node.domain}
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid(*each) for each in imports.items()], ir_version=10
    )


class Contenders:
    def __init__(self, ops, case, threads=1, scale=1):
        torch.manual_seed(0)
        self.ops, self.case, self.threads = ops, case, threads
        self.tensors = case.make_inputs(scale)
        self.arrays = {f"input{position}": each.numpy() for position, each in enumerate(self.tensors)}
        self.weights = {f"input{position}": self.arrays[f"input{position}"] for position in case.constants}
        self.feed = {name: each for name, each in self.arrays.items() if name not in self.weights}
        # At a larger scale torch would need gigabytes, and the same kernel has been checked already.
        self.expected = self._results(case.in_torch(*self.tensors)) if scale == 1 else None
        self.graph_nodes = self.moved_bytes = 0

    @staticmethod
    def _results(results):
        return [np.asarray(each) for each in (results if isinstance(results, list | tuple) else [results])]

    def checked(self, name, call, results):
        for got, wanted in zip(self._results(results), self.expected or [], strict=self.expected is not None):
            # A quantised value on the edge between two steps may take either.
            tolerance = {"float32": 1e-4, "float16": 1e-2, "int8": 1, "int64": 0}[wanted.dtype.name]
            np.testing.assert_allclose(
                got, wanted, rtol=min(tolerance, 1e-2), atol=tolerance, err_msg=f"{self.case.title}: {name}"
            )
        return call

    def opgen(self):
        outputs = [f"output{position}" for position in range(self.case.outputs)]
        node = getattr(self.ops.nodes, self.case.function)(list(self.arrays), outputs, **self.case.attributes)
        weights = self.case.own_weights(self.weights) if self.case.own_weights else self.weights
        call, results = bound_call(
            self.ops.session(model_of([node], self.feed, outputs, weights), session_options(self.threads)),
            self.feed,
        )
        self.moved_bytes = sum(each.nbytes for each in [*self.arrays.values(), *results])
        return self.checked("opgen", call, results)

    def copy(self):
        """Reads half as many bytes as the op reads and writes, and writes them again."""
        feed = {"x": np.ones(self.moved_bytes // 8, np.float32)}
        model = model_of([helper.make_node("Identity", ["x"], ["y"])], feed, ["y"])
        return bound_call(plain_session(model, session_options(self.threads)), feed)[0]

    def built_in(self):
        nodes = self.case.built_in(list(self.arrays))
        nodes = nodes if isinstance(nodes, list) else [nodes]
        model = model_of(nodes, self.feed, self.case.built_in_outputs or filter(None, nodes[-1].output), self.weights)
        return self.checked("built-in", *bound_call(plain_session(model, session_options(self.threads)), self.feed))

    def exported(self):
        options = session_options(self.threads)
        with tempfile.TemporaryDirectory() as folder:
            options.optimized_model_filepath = str(Path(folder, "optimised.onnx"))
            session = plain_session(self._export(), options)
            self.graph_nodes = len(onnx.load(options.optimized_model_filepath).graph.node)
        feed = {each.name: self.feed[each.name] for each in session.get_inputs()}
        return self.checked("exported", *bound_call(session, feed))

    def _export(self):
        source = inspect.getsource(inspect.getmodule(self.case.make_inputs))
        path = (
            EXPORTS / f"{hashlib.sha256((torch.__version__ + self.case.title + source).encode()).hexdigest()[:16]}.onnx"
        )
        if not path.exists():
            EXPORTS.mkdir(parents=True, exist_ok=True)
            module = type(
                "Case", (torch.nn.Module,), {"forward": lambda _, *inputs: self.case.in_torch(*inputs)}
            )().eval()
            logging.getLogger("torch.onnx").setLevel(logging.ERROR)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                torch.onnx.export(module, tuple(self.tensors), input_names=list(self.arrays), verbose=False).save(path)
        model = onnx.load(path)
        fed = [each for each in model.graph.input if each.name not in self.weights]
        del model.graph.input[:]
        model.graph.input.extend(fed)
        model.graph.initializer.extend(numpy_helper.from_array(each, name) for name, each in self.weights.items())
        return model

    def _in_torch(self, name, function):
        torch.set_num_threads(self.threads)
        tensors = [torch.from_numpy(each) for each in packed(list(self.arrays.values()))]
        return self.checked(name, lambda: function(*tensors), function(*tensors))

    def eager(self):
        return self._in_torch("eager", self.case.in_torch)

    def compiled(self):
        return self._in_torch("compiled", torch.compile(self.case.in_torch, dynamic=False, fullgraph=True))
