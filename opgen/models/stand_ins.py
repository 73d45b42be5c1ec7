"""Stand-ins for weights whose data stays in the model's file.

A stand-in has the tensor's name, dtype and shape. If the data is sound, it is marked as external, so that nothing looks
for the data. Otherwise it has one value of each of the tensor's data fields, in which onnx's checker finds the fault.
"""

from __future__ import annotations

import math
import re
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import BinaryIO

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from onnx import TensorProto, helper

from opgen.models import wire

# Keys of `external_data`. No file can have them.
PLACE = f"#{uuid.uuid4().hex}"
_SHORTFALL = f"{PLACE} shortfall"

_VALUE_BYTES = {"raw_data": 1, "float_data": 4, "double_data": 8}
_DATA_FIELDS = {
    TensorProto.DESCRIPTOR.fields_by_name[name].number: name
    for name in (*_VALUE_BYTES, "int32_data", "int64_data", "uint64_data")
}
# Shape inference computes with the values of integer vectors.
_LARGEST_KEPT_VECTOR = 1 << 20
_CHUNK = 1 << 20
_CONTINUING_BYTES = bytes(range(0x80, 0x100))


def make(file: BinaryIO, span: range, fields: Sequence[wire.Field]) -> TensorProto | None:
    """For the tensor that lies in `span`. None if its values are needed."""
    data = [field for field in fields if field.number in _DATA_FIELDS]
    if not data or not all(field.is_delimited for field in data):
        return None
    tensor: TensorProto = TensorProto.FromString(
        b"".join(wire.read(file, field.whole) for field in fields if field.number not in _DATA_FIELDS)
    )
    is_vector = len(tensor.dims) <= 1 and tensor.data_type in (TensorProto.INT32, TensorProto.INT64)
    if (is_vector and len(span) <= _LARGEST_KEPT_VECTOR) or tensor.HasField("segment") or _bits(tensor) == 6:
        # onnx's checker looks at the very bits of a 6-bit float.
        return None
    counts: Counter[str] = Counter()
    for field in data:
        name = _DATA_FIELDS[field.number]
        earlier = 0 if name == "raw_data" else counts[name]
        counts[name] = earlier + _count(file, field)
    counts = +counts
    tensor.external_data.add(key=PLACE, value=f"{span.start} {span.stop}")
    if _is_well_formed(tensor, list(counts)):
        [(name, count)] = counts.items()
        if count >= (needed := _needed(tensor, name)):
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=PLACE)
            return tensor
        unit = "bytes" if name == "raw_data" else "values"
        problem = f"{name} size ({count} {unit}) is too small for the declared shape and type ({needed} required)"
        tensor.external_data.add(key=_SHORTFALL, value=problem)
    for name in counts:
        if name == "raw_data":
            tensor.raw_data = b"\0"
        else:
            getattr(tensor, name).append(0)
    return tensor


def _entry(tensor: TensorProto, key: str) -> str | None:
    return next((entry.value for entry in tensor.external_data if entry.key == key), None)


def place_of(tensor: TensorProto) -> range | None:
    """Where in the file the tensor that this stands for lies. None if it is no stand-in."""
    place = _entry(tensor, PLACE)
    return range(*map(int, place.split())) if place else None


def shortfall(tensor: TensorProto) -> str | None:
    """Of the real tensor's data, in words. onnx's checker would give the size of the stand-in's."""
    return _entry(tensor, _SHORTFALL)


def _count(file: BinaryIO, field: wire.Field) -> int:
    name = _DATA_FIELDS[field.number]
    if name in _VALUE_BYTES:
        count, rest = divmod(len(field.value), _VALUE_BYTES[name])
        if rest:
            raise DecodeError(f"{name} ends within a value")
        return count
    count, left = 0, field.value
    while left:
        # A varint ends with its first byte below 0x80.
        if not (chunk := wire.read(file, left[:_CHUNK]).rstrip(_CONTINUING_BYTES)):
            raise DecodeError(f"{name} ends within a value")
        count += len(getattr(TensorProto.FromString(wire.header(field.number, len(chunk)) + chunk), name))
        left = left[len(chunk) :]
    return count


def _bits(tensor: TensorProto) -> int | None:
    """Of one element. None unless the dtype is a number's."""
    if tensor.data_type == TensorProto.STRING or tensor.data_type not in helper.get_all_tensor_dtypes():
        return None
    if narrow := re.search(r"(?:INT|FLOAT)([246])(?!\d)", TensorProto.DataType.Name(tensor.data_type)):
        return int(narrow[1])
    return 8 * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def _is_well_formed(tensor: TensorProto, filled: list[str]) -> bool:
    return (
        _bits(tensor) is not None
        and filled in (["raw_data"], [helper.tensor_dtype_to_field(tensor.data_type)])
        and not tensor.string_data
        and tensor.data_location != TensorProto.EXTERNAL
        and all(size > 0 for size in tensor.dims)
    )


def _needed(tensor: TensorProto, name: str) -> int:
    """The fewest values in that field that onnx's checker accepts."""
    elements, bits = math.prod(tensor.dims), _bits(tensor)
    assert bits
    if name == "raw_data" or bits < 8:
        return -(-elements * bits // (8 if name == "raw_data" else 32))
    return 2 * elements if tensor.data_type in (TensorProto.COMPLEX64, TensorProto.COMPLEX128) else elements
