"""One call of a `compute` op in each of its forms. Each gives a list of arrays, with None for an unwanted output."""

import ctypes
import importlib
import math
from dataclasses import dataclass

import numpy as np
from onnx import helper
from onnxruntime import InferenceSession, OrtValue
from support import model_of, session_options


@dataclass
class Call:
    ops: object
    function: str
    inputs: list
    """None for an omitted one."""
    attributes: dict
    wanted: list | None = None
    shapes: str = "rank"
    """What a model says of its inputs: their `sizes`, their `rank` or `nothing`."""

    def __post_init__(self):
        self.op = next(op for op in self.ops._PACKAGE.ops if op.function == self.function)
        self.wanted = self.wanted or [True] * len(self.op.outputs)
        self.feed = {f"in{at}": array for at, array in enumerate(self.inputs) if array is not None}

    def runtime(self, module):
        return importlib.import_module(f"{self.ops.__name__}._runtime.{module}")


def _model(call):
    names = [f"in{at}" * (array is not None) for at, array in enumerate(call.inputs)]
    results = [f"out{at}" * wanted for at, wanted in enumerate(call.wanted)]
    keywords = {
        each.parameter: call.attributes[each.name] for each in call.op.attributes if each.name in call.attributes
    }
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(array.dtype),
            {"sizes": array.shape, "rank": [None] * array.ndim, "nothing": None}[call.shapes],
        )
        for name, array in call.feed.items()
    ]
    node = getattr(call.ops.nodes, call.function)(names, results, **keywords)
    return model_of(call.ops, [node], inputs, [helper.make_empty_tensor_value_info(name) for name in results if name])


def _options(threads):
    options = session_options(threads)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _array(value):
    dtype, shape = helper.tensor_dtype_to_np_dtype(value.element_type()), value.shape()
    size = math.prod(shape) * dtype.itemsize
    return np.frombuffer(ctypes.string_at(value.data_ptr(), size) if size else b"", dtype).reshape(shape)


def _run(session, call):
    """Through OrtValues, since `run` knows no bfloat16."""
    arrays = {name: np.array(array, order="C") for name, array in call.feed.items()}
    feed = {
        name: OrtValue.ortvalue_from_numpy_with_onnx_type(array, helper.np_dtype_to_tensor_dtype(array.dtype))
        for name, array in arrays.items()
    }
    values = iter(session.run_with_ort_values(None, feed))
    return [_array(next(values)) if wanted else None for wanted in call.wanted]


def in_kernel(call, threads=1):
    return _run(call.ops.session(_model(call), _options(threads)), call)


def in_onnx(call):
    return _run(InferenceSession(call.ops.portable(_model(call)).SerializeToString(), _options(1)), call)


def in_numpy(call):
    return call.runtime("numpy_form").compute(call.op, call.inputs, call.attributes, call.wanted)


def in_torch(call):
    """This form computes every output, wanted or not."""
    import ml_dtypes
    import torch

    def tensor(array):
        if array.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(array.astype(np.float32)).bfloat16()
        return torch.from_numpy(array.copy())

    def array(tensor):
        return tensor.float().numpy().astype(ml_dtypes.bfloat16) if tensor.dtype == torch.bfloat16 else tensor.numpy()

    inputs = [*call.inputs, *[None] * (len(call.op.inputs) - len(call.inputs))]
    outputs = call.runtime("torch_form").compute(
        call.op,
        call.op.signature_for(None if each is None else each.dtype.name for each in inputs),
        [None if each is None else tensor(each) for each in inputs],
        call.runtime("attributes").resolve(call.op, call.attributes),
    )
    return [array(output) if wanted else None for output, wanted in zip(outputs, call.wanted, strict=True)]


FORMS = {"kernel": in_kernel, "numpy": in_numpy, "torch": in_torch, "onnx": in_onnx}
