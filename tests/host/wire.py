"""Calls and results as bytes. calls.h is the other end."""

import io
import struct

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from opgen.runtime.python.model.dtypes import ONNX_CODES, PACKED, numpy_dtype

_ELEMENTS = {"int": np.int64, "ints": np.int64, "bool": np.int64, "float": np.float32, "floats": np.float32}


def _encode(value):
    if isinstance(value, int):
        return struct.pack("<q", value)
    if isinstance(value, str):
        return _encode(value.encode())
    if isinstance(value, bytes):
        return _encode(len(value)) + value
    if isinstance(value, list):
        return _encode(len(value)) + b"".join(map(_encode, value))
    if value is None:
        return b"".join(map(_encode, [0, [], b"", []]))
    data = [b"", list(value.flat)] if value.dtype == object else [numpy_helper.from_array(value).raw_data, []]
    return b"".join(map(_encode, [helper.np_dtype_to_tensor_dtype(value.dtype), list(value.shape), *data]))


def _attribute(attribute, value):
    if attribute.type in ("string", "strings"):
        text = value if attribute.type == "string" else "".join(f"{item}\0" for item in value)
        return np.frombuffer(text.encode(), np.uint8)
    return np.array(ONNX_CODES[value] if attribute.of else value, _ELEMENTS.get(attribute.type))


def encode_call(subject, case):
    op, values = subject.op, subject.attribute_values(case.attributes)
    attributes = [_attribute(each, values[each.name]) for each in op.attributes]
    dtypes = [tensor.dtype_in(case.combination).name for tensor in subject.outputs(case)]
    fields = [
        op.name,
        subject.model(case, casts=False).SerializeToString(),
        op.combinations.index(case.combination),
        attributes,
        list(case.inputs),
        [ONNX_CODES[dtype] for dtype in dtypes],
        [4 if dtype in PACKED else 8 * numpy_dtype(dtype).itemsize for dtype in dtypes],
    ]
    return b"".join(map(_encode, fields))


def decode_results(data):
    """The instruction set, and an (error, outputs) for each call that finished."""
    stream = io.BytesIO(data)

    def number():
        return struct.unpack("<q", stream.read(8))[0]

    def text():
        return stream.read(number()).decode()

    def each(item):
        return [item() for _ in range(number())]

    def tensor():
        dtype, shape, content, strings = number(), each(number), stream.read(number()), each(text)
        if max(shape, default=0) > 2**40:
            # A hostile id can give an empty tensor an axis that NumPy cannot hold.
            return None
        if dtype == TensorProto.STRING:
            return np.array(strings, object).reshape(shape)
        return numpy_helper.to_array(TensorProto(data_type=dtype, dims=shape, raw_data=content))

    isa, results = text() if data else None, []
    while stream.tell() < len(data):
        results.append((text(), each(tensor)))
    return isa, results
