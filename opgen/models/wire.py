"""Finds the fields of a serialised protobuf message without reading their values, which protobuf itself cannot do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]

_VARINT, _FIXED64, _DELIMITED, _GROUP_START, _GROUP_END, _FIXED32 = range(6)
_FIXED_SIZES = {_FIXED64: 8, _FIXED32: 4, _GROUP_START: 0, _GROUP_END: 0}
_LONGEST_VARINT = 10


class Field(NamedTuple):
    """Both ranges are offsets in the file."""

    number: int
    is_delimited: bool
    whole: range
    value: range


def read(file: BinaryIO, span: range) -> bytes:
    file.seek(span.start)
    if len(content := file.read(len(span))) < len(span):
        raise DecodeError("the file ends too soon")
    return content


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for place in range(_LONGEST_VARINT):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << 7 * place
        if byte[0] < 0x80:
            return value
    raise DecodeError("a number has no end")


def fields(file: BinaryIO, message: range) -> Iterator[Field]:
    start = message.start
    while start < message.stop:
        file.seek(start)
        number, kind = divmod(_read_varint(file), 8)
        if not number or kind > _FIXED32:
            raise DecodeError("not a field")
        first = file.tell()
        if kind == _VARINT:
            _read_varint(file)
            stop = file.tell()
        elif kind == _DELIMITED:
            size, first = _read_varint(file), file.tell()
            stop = first + size
        else:
            stop = first + _FIXED_SIZES[kind]
        if stop > message.stop:
            raise DecodeError("a field is longer than its message")
        yield Field(number, kind == _DELIMITED, range(start, stop), range(first, stop))
        start = stop


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def header(number: int, size: int) -> bytes:
    """What precedes the value of a delimited field."""
    return _varint(number * 8 + _DELIMITED) + _varint(size)
