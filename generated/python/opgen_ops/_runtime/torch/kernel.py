"""Runs an op's compiled kernel on CPU tensors, through the library's C interface."""

from __future__ import annotations

import array
import ctypes
import functools
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from .. import library
from ..model.op import Op, Signature
from ..model.package import Package
from .errors import OpError
from .memory import for_kernel, plain_address

_ABSENT = _REFUSED = -1
_CPU = torch.device("cpu")
_ARRAY_CODES = {"int": "q", "ints": "q", "bool": "q", "float": "f", "floats": "f"}


def _allocate(outputs: list[Any], index: int, rank: int, shape: Any) -> int:
    """Each of `outputs` is a dtype until it is allocated."""
    try:
        # Separate sizes are parsed faster than a list of them.
        outputs[index] = tensor = torch.empty(*shape[:rank] or [()], dtype=outputs[index], device=_CPU)
        return tensor.data_ptr()
    except BaseException as error:
        # An exception cannot cross the kernel, which would carry on with a stray pointer.
        outputs.append(error)
        return _REFUSED


_ALLOCATOR = ctypes.CFUNCTYPE(
    ctypes.c_ssize_t, ctypes.py_object, ctypes.c_int, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64)
)(_allocate)


@functools.cache
def _library(package: Package) -> ctypes.CDLL:
    handle = library.handle(package)
    handle.opgen_run.argtypes = [ctypes.c_void_p, ctypes.c_void_p, type(_ALLOCATOR), ctypes.py_object]
    # Sharing torch's OpenMP threads keeps two pools from fighting over the cores.
    # Without them, the library starts its own.
    has_openmp = torch.backends.openmp.is_available()  # type: ignore[no-untyped-call]
    for path in Path(torch.__file__).parent.glob("lib/libtorch_cpu.*"):
        if has_openmp and (team := getattr(ctypes.CDLL(str(path)), "GOMP_parallel", None)):
            handle.opgen_share_threads(team)
    return handle


class Kernel:
    """An op with its dtypes and attributes chosen."""

    def __init__(self, package: Package, op: Op, signature: Signature, attributes: Mapping[str, Any]) -> None:
        handle = _library(package)
        packed, buffers = [], []
        for attribute in op.attributes:
            value = attributes[attribute.name]
            if attribute.type == "tensor":
                data, shape = array.array("B", value.tobytes()), value.shape
            else:
                items = value.encode() if isinstance(value, str) else value if isinstance(value, tuple) else [value]
                data, shape = array.array(_ARRAY_CODES.get(attribute.type, "B"), items), [len(items)]
            buffers.append(data)
            packed += [len(shape), data.buffer_info()[0], *shape]
        node = ctypes.c_void_p()
        words = (ctypes.c_int64 * len(packed))(*packed)
        if error := handle.opgen_make_node(op.name.encode(), op.signatures.index(signature), words, ctypes.byref(node)):
            raise OpError(error.decode())
        weakref.finalize(self, handle.opgen_free_node, node).atexit = False
        self._op, self._node, self._run = op, node.value, handle.opgen_run
        self._dtypes = [getattr(torch, signature.dtype(tensor)) for tensor in op.outputs]

    def __call__(self, inputs: Sequence[torch.Tensor | None]) -> list[Any]:
        packed = [torch.get_num_threads(), len(inputs)]
        held = []
        for position, tensor in enumerate(inputs):
            if tensor is None:
                packed.append(_ABSENT)
                continue
            if not (address := plain_address(tensor)):
                held.append(tensor := for_kernel(self._op, position, tensor))
                address = tensor.data_ptr()
            shape = tensor.shape
            packed += (len(shape), address, *shape)
        words, outputs = array.array("q", packed), self._dtypes.copy()
        if error := self._run(self._node, words.buffer_info()[0], _ALLOCATOR, outputs):
            if not isinstance(outputs[-1], Exception) and isinstance(outputs[-1], BaseException):
                raise outputs[-1]
            raise OpError(error.decode())
        return outputs
