"""The data that a model is run on: the user's arrays, or made-up ones of given sizes."""

from __future__ import annotations

import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from opgen.errors import Fault, suggest

_MOST_ELEMENTS = 1 << 32


def feed_for(model: onnx.ModelProto, arrays: Path | None, shape: str) -> dict[str, Any]:
    defaults = {each.name for each in model.graph.initializer} | {
        it.values.name for it in model.graph.sparse_initializer
    }
    required = [each for each in model.graph.input if each.name not in defaults]
    if arrays is None:
        return _made_up(required, _parsed(shape))
    feed, declared = _read(arrays), {each.name: each for each in model.graph.input}
    for name in feed:
        if name not in declared:
            raise Fault(f"{arrays} has {name!r}, which is no input of the model", help=suggest(name, declared))
    if missing := [each.name for each in required if each.name not in feed]:
        raise Fault(f"{arrays} has no array for the model's input {missing[0]!r}")
    return {name: _checked(array, declared[name], arrays) for name, array in feed.items()}


def help_for(feed: Mapping[str, Any], arrays: Path | None) -> str | None:
    """For when the model refuses the feed."""
    has_made_up_integers = arrays is None and any(each.dtype.kind in "iu" for each in feed.values())
    return "made-up integers are 0 or 1; to give real data, use --inputs" if has_made_up_integers else None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise Fault(f"{path} is not a file of named arrays: {error}", help="write it with `numpy.savez`") from None


def _dims(value: onnx.ValueInfoProto) -> list[int | str] | None:
    """An axis with no name goes by its input and its position."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or f"{value.name}[{at}]"
        for at, dim in enumerate(value.type.tensor_type.shape.dim)
    ]


def _dtype(value: onnx.ValueInfoProto) -> Any:
    if value.type.tensor_type.elem_type not in helper.get_all_tensor_dtypes():
        raise Fault(f"the model's input {value.name!r} is not a tensor, so opgen cannot feed it")
    return helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)


def _checked(array: Any, declared: onnx.ValueInfoProto, path: Path) -> Any:
    if not isinstance(array, np.ndarray):
        raise Fault(f"{declared.name!r} in {path} is not an array", help="write the file with `numpy.savez`")
    if not declared.type.HasField("tensor_type"):
        return list(array) if declared.type.HasField("sequence_type") else array
    dims, dtype = _dims(declared), _dtype(declared)
    if array.dtype.name != dtype.name and not (array.dtype.kind in "US" and dtype.kind == "O"):
        raise Fault(f"{declared.name!r} in {path} is {array.dtype.name}, but the model takes {dtype.name}")
    pairs = zip(dims or (), array.shape, strict=False)
    if dims is not None and (len(dims) != array.ndim or any(a != b for a, b in pairs if isinstance(a, int))):
        raise Fault(f"{declared.name!r} in {path} has the shape {list(array.shape)}, but the model takes {dims}")
    return np.array(array.astype(str) if dtype.kind == "O" else array, dtype, order="C")


def _parsed(text: str) -> dict[str, int]:
    sizes = {}
    for part in filter(str.strip, text.split(",")):
        name, _, value = (each.strip() for each in part.rpartition("="))
        if not name or not value.isdecimal():
            raise Fault(
                f"--shape has {part!r}, which is not a name and a size", help="as in --shape batch=1,length=128"
            )
        sizes[name] = int(value)
    return sizes


def _made_up(inputs: Sequence[onnx.ValueInfoProto], sizes: Mapping[str, int]) -> dict[str, Any]:
    dtypes, shapes = {each.name: _dtype(each) for each in inputs}, {each.name: _dims(each) for each in inputs}
    if rankless := [name for name, dims in shapes.items() if dims is None]:
        raise Fault(f"the model does not say how many axes {rankless[0]!r} has", help="give --inputs")
    named = list(dict.fromkeys(dim for dims in shapes.values() for dim in dims or () if isinstance(dim, str)))
    for name in (name for name in sizes if name not in named):
        raise Fault(f"no input of the model has an axis named {name!r}", help=suggest(name, named))
    if missing := [name for name in named if name not in sizes]:
        example = ",".join(f"{name}={sizes.get(name, 1)}" for name in named)
        raise Fault(
            f"no size is given for {', '.join(map(repr, missing))}", help=f"give --inputs, or as in --shape {example!r}"
        )
    rng, feed = np.random.default_rng(0), {}
    for name, dims in shapes.items():
        shape = [sizes[dim] if isinstance(dim, str) else dim for dim in dims or ()]
        if math.prod(shape) > _MOST_ELEMENTS:
            raise Fault(f"{name!r} would have the shape {shape}, which is too large")
        feed[name] = np.asarray(_random(rng, shape, dtypes[name]))
    return feed


def _random(rng: np.random.Generator, shape: list[int], dtype: Any) -> Any:
    if "float" in dtype.name:
        return rng.standard_normal(shape, np.float32).astype(dtype)
    # These serve as ids, as positions and as a mask. A lone number is often a count.
    bits = rng.integers(0, 2, shape)
    bits.flat[:1] = 1
    return bits.astype(str).astype(object) if dtype.kind == "O" else bits.astype(dtype)


def with_two_rows(model: onnx.ModelProto, feed: Mapping[str, Any]) -> dict[str, Any] | None:
    """A batch of one hides what is broadcast along it. None if the feed has no such batch."""
    dims = {each.name: _dims(each) or [] for each in model.graph.input if each.name in feed}
    batches = {own[0] for name, own in dims.items() if own and isinstance(own[0], str) and len(feed[name]) == 1}
    doubled = dict(feed)
    for name, own in dims.items():
        for axis in (at for at, dim in enumerate(own) if dim in batches):
            doubled[name] = np.repeat(doubled[name], 2, axis)
    return doubled if batches else None
