"""Parses a model without the data of its weights, and serialises it with them, so that they are never in memory."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError  # type: ignore[import-untyped,unused-ignore]
from onnx import AttributeProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from opgen.models import stand_ins, wire

_SMALLEST_WEIGHT = 1024
# An attribute or a tensor with more is a list that has a field for each item, which only protobuf reads quickly.
_MOST_FIELDS = 256
# Protobuf's own limit.
_DEEPEST = 100
_CHUNK = 1 << 20


def parse(file: BinaryIO) -> ModelProto:
    """Initializers and `Constant` nodes get stand-ins, wherever they are. Raises DecodeError."""
    span = range(file.seek(0, io.SEEK_END))
    model: ModelProto = ModelProto.FromString(_lightened(file, span, ModelProto.DESCRIPTOR, True, 0))
    return model


def _inner_type(descriptor: Any, field: wire.Field) -> Any:
    """None unless the field is a message."""
    declared = descriptor.fields_by_number.get(field.number)
    return declared.message_type if declared and field.is_delimited else None


def _lightened(file: BinaryIO, span: range, descriptor: Any, holds_weights: bool, depth: int) -> bytes:
    """An op other than `Constant` is judged by the values of its tensor attributes, so those are not weights."""
    if depth > _DEEPEST:
        raise DecodeError("messages are nested too deeply")
    may_be_list = descriptor in (AttributeProto.DESCRIPTOR, TensorProto.DESCRIPTOR)
    fields = list(itertools.islice(wire.fields(file, span), _MOST_FIELDS if may_be_list else None))
    # onnx's checker reads the indices of a sparse tensor.
    if (may_be_list and len(fields) == _MOST_FIELDS) or descriptor is SparseTensorProto.DESCRIPTOR:
        return wire.read(file, span)
    if descriptor is TensorProto.DESCRIPTOR:
        stand_in = stand_ins.make(file, span, fields) if holds_weights else None
        return wire.read(file, span) if stand_in is None else bytes(stand_in.SerializeToString())
    if descriptor is NodeProto.DESCRIPTOR:
        own = (field for field in fields if field.number != NodeProto.ATTRIBUTE_FIELD_NUMBER)
        node = NodeProto.FromString(b"".join(wire.read(file, field.whole) for field in own))
        holds_weights = node.op_type == "Constant" and node.domain in ("", "ai.onnx")
    elif descriptor is not AttributeProto.DESCRIPTOR:
        holds_weights = True
    parts = []
    for field in fields:
        if len(field.value) > _SMALLEST_WEIGHT and (inner := _inner_type(descriptor, field)):
            value = _lightened(file, field.value, inner, holds_weights, depth + 1)
            parts += [wire.header(field.number, len(value)), value]
        else:
            parts.append(wire.read(file, field.whole))
    return b"".join(parts)


def serialise(model: ModelProto, original: BinaryIO) -> Iterator[bytes]:
    """In chunks. `original` is the file that the model was parsed from."""
    for piece in _restored(model.SerializeToString(), ModelProto.DESCRIPTOR, original):
        if isinstance(piece, bytes):
            yield piece
        else:
            for start in range(0, len(piece), _CHUNK):
                yield wire.read(original, piece[start : start + _CHUNK])


def _restored(content: bytes, descriptor: Any, original: BinaryIO) -> list[bytes | range]:
    """A range stands for those bytes of the original."""
    if descriptor is TensorProto.DESCRIPTOR:
        tensor = TensorProto.FromString(content)
        if (place := stand_ins.place_of(tensor)) is None:
            return [content]
        # Inlining a function renames its tensors. Of two names in a message, the last counts.
        name = TensorProto(name=tensor.name).SerializeToString()
        names = [each for each in wire.fields(original, place) if each.number == TensorProto.NAME_FIELD_NUMBER]
        is_renamed = tensor.name and not (names and wire.read(original, names[-1].whole) == name)
        return [place, name] if is_renamed else [place]
    pieces: list[bytes | range] = []
    for field in wire.fields(io.BytesIO(content), range(len(content))):
        value = content[field.value.start : field.value.stop]
        if (inner := _inner_type(descriptor, field)) and stand_ins.PLACE.encode() in value:
            inside = _restored(value, inner, original)
            pieces += [wire.header(field.number, sum(map(len, inside))), *inside]
        else:
            pieces.append(content[field.whole.start : field.whole.stop])
    return pieces
