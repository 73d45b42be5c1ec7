"""Reads and writes model files. Weights that lie in other files are never loaded."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped,unused-ignore]

from opgen.errors import Fault
from opgen.workspace import replace_file

_LARGEST_PROTOBUF = 2**31 - 1


def _parts(message: Message) -> Iterator[Message]:
    """The message and all those within it. Other fields are not read, since reading copies the weights."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None:
            value = getattr(message, field.name)
            for part in [value] * message.HasField(field.name) if isinstance(value, Message) else value:
                yield from _parts(part)


def _has_garbled_name(message: Message) -> bool:
    """Protobuf gives bytes for a string that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type == field.TYPE_STRING and field.name != "doc_string":
            value = getattr(message, field.name)
            if any(isinstance(each, bytes) for each in ([value] if isinstance(value, str | bytes) else value)):
                return True
    return False


def read_model(path: Path) -> onnx.ModelProto:
    """Each failure is one line."""
    try:
        if path.stat().st_size > _LARGEST_PROTOBUF:
            raise Fault(f"{path} is not an ONNX model: it is over protobuf's limit of 2 GB")
        content = path.read_bytes()
    except OSError as error:
        raise Fault(f"cannot read {path}: {error.strerror}") from None
    if content.startswith(b"version https://git-lfs"):
        raise Fault(f"{path} is not an ONNX model but a Git LFS pointer; run `git lfs pull`")
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(content)
    except (DecodeError, UnicodeDecodeError):
        raise Fault(f"{path} is not an ONNX model, or is truncated") from None
    if not model.HasField("graph"):
        raise Fault(f"{path} is not an ONNX model: {'it has no graph' if content else 'it is empty'}")
    if any(map(_has_garbled_name, _parts(model))):
        raise Fault(f"{path} is damaged: it has a name that is not UTF-8")
    return model


def weight_locations(model: onnx.ModelProto) -> list[onnx.StringStringEntryProto]:
    """The entry that names the file, of each tensor whose data is external."""
    tensors = (part for part in _parts(model) if isinstance(part, onnx.TensorProto))
    external = (tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL)
    return [entry for tensor in external for entry in tensor.external_data if entry.key == "location"]


def weight_files(model: onnx.ModelProto) -> list[str]:
    return sorted({entry.value for entry in weight_locations(model)})


def write_copy(model: onnx.ModelProto, original: Path, output: Path) -> list[Path]:
    """Writes `model` to `output`. External weights are found relative to a model, so it copies and returns those."""
    names = [name for name in weight_files(model) if os.path.isfile(original.parent / name)]
    for kept in [original, *(original.parent / name for name in names)]:
        if output.exists() and output.samefile(kept):
            raise Fault(f"{output} is part of the original model, which is never changed", help="give -o another path")
    if output.is_dir():
        raise Fault(f"{output} is a folder", help="give -o the path of the new model")
    copies = {}
    for name in names:
        source, target = original.parent / name, output.parent / name
        if target.is_file() and (target.samefile(source) or filecmp.cmp(source, target, shallow=False)):
            continue
        if os.path.lexists(target) or target == output or ".." in Path(name).parts:
            raise Fault(f"the model's weights cannot be copied to {target}", help="write the copy beside the original")
        copies[target] = source
    for target, source in copies.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            os.replace(shutil.copyfile(source, partial), target)
        finally:
            partial.unlink(missing_ok=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    replace_file(output, model.SerializeToString())
    return list(copies)
