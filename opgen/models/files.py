"""Reads and writes model files. Weights are never loaded, whether they lie in the file or in others."""

from __future__ import annotations

import contextlib
import filecmp
import io
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped,unused-ignore]

from opgen.errors import Fault
from opgen.models import light_model, stand_ins

_LARGEST_PROTOBUF = 2**31 - 1
_LFS_POINTER = b"version https://git-lfs"


def _parts(message: Message) -> Iterator[Message]:
    """The message and all those within it. Other fields are not read, since reading copies the weights."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is not None:
            value = getattr(message, field.name)
            if not isinstance(value, Message):
                for part in value:
                    yield from _parts(part)
            elif message.HasField(field.name):
                yield from _parts(value)


def _has_garbled_name(message: Message) -> bool:
    """Protobuf gives bytes for a string that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type == field.TYPE_STRING and field.name != "doc_string":
            value = getattr(message, field.name)
            if any(isinstance(each, bytes) for each in ([value] if isinstance(value, str | bytes) else value)):
                return True
    return False


def read_model(path: Path) -> onnx.ModelProto:
    """Weights get stand-ins, which only `write_copy` turns back into data. Each failure is one line."""
    try:
        if path.stat().st_size > _LARGEST_PROTOBUF:
            raise Fault(f"{path} is not an ONNX model: it is over protobuf's limit of 2 GB")
        with path.open("rb") as file:
            start = file.read(len(_LFS_POINTER))
            if start == _LFS_POINTER:
                raise Fault(f"{path} is not an ONNX model but a Git LFS pointer; run `git lfs pull`")
            # A pipe cannot be read again for its weights.
            model = light_model.parse(file) if path.is_file() else onnx.ModelProto.FromString(start + file.read())
    except OSError as error:
        raise Fault(f"cannot read {path}: {error.strerror}") from None
    except (DecodeError, UnicodeDecodeError):
        raise Fault(f"{path} is not an ONNX model, or is truncated") from None
    if not model.HasField("graph"):
        raise Fault(f"{path} is not an ONNX model: {'it has no graph' if start else 'it is empty'}")
    if any(map(_has_garbled_name, _parts(model))):
        raise Fault(f"{path} is damaged: it has a name that is not UTF-8")
    return model


def tensors_in(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    return (part for part in _parts(model) if isinstance(part, onnx.TensorProto))


def short_weights(model: onnx.ModelProto) -> list[str]:
    """A message for each weight that was not read, and that has too little data."""
    found = ((tensor.name, stand_ins.shortfall(tensor)) for tensor in tensors_in(model))
    return [f"TensorProto (tensor name: {name}) {shortfall}" for name, shortfall in found if shortfall]


def weight_locations(model: onnx.ModelProto) -> list[onnx.StringStringEntryProto]:
    """The entry that names the file, of each tensor whose data is in another file."""
    external = (tensor for tensor in tensors_in(model) if tensor.data_location == tensor.EXTERNAL)
    entries = (entry for tensor in external for entry in tensor.external_data)
    return [entry for entry in entries if entry.key == "location" and entry.value != stand_ins.PLACE]


def weight_files(model: onnx.ModelProto) -> list[str]:
    return sorted({entry.value for entry in weight_locations(model)})


def check_copy(
    model: onnx.ModelProto, original: Path, output: Path, replaces: Collection[str] = ()
) -> dict[Path, Path]:
    """External weights are found relative to a model. Gives the source of each file that a copy would lack.

    Only the files that it `replaces` may be there with other contents.
    """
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
        if (os.path.lexists(target) and name not in replaces) or target == output or ".." in Path(name).parts:
            raise Fault(f"the model's weights cannot be copied to {target}", help="write the copy beside the original")
        copies[target] = source
    return copies


def write_copy(model: onnx.ModelProto, original: Path, output: Path, replaces: Collection[str] = ()) -> list[Path]:
    """Writes `model` to `output`, and returns the files of weights that it copied beside it."""
    copies = check_copy(model, original, output, replaces)
    for target, source in copies.items():
        with _replacing(target) as file, source.open("rb") as weights:
            shutil.copyfileobj(weights, file)
    with _replacing(output) as file, original.open("rb") if original.is_file() else io.BytesIO() as weights:
        try:
            file.writelines(light_model.serialise(model, weights))
        except DecodeError:
            raise Fault(f"{original} changed while it was being copied") from None
    return list(copies)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """The file appears only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
        os.replace(partial, path)
    except OSError as error:
        if error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
