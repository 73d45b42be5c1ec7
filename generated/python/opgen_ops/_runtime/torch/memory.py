"""Checks that a tensor's memory holds what its shape says. Torch's own ops read it unchecked, as a kernel does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from ..model.op import Op
from . import private as torch_private
from .errors import OpError


def fault(value: Any) -> str | None:
    """Why reading a tensor, or one in a list, would crash. It completes a sentence that starts with its name."""
    if torch.compiler.is_dynamo_compiling() or torch_private.is_tracing():
        return None
    if isinstance(value, list | tuple):
        # A long list of numbers is passed over at the speed of C.
        if set(map(type, value)) <= {int, float, bool}:
            return None
        return next(filter(None, map(fault, value)), None)
    if not isinstance(value, torch.Tensor):
        return None
    tensor = torch_private.unwrapped(value)
    return _layout_fault(tensor) or (_storage_fault(tensor) if torch_private.reads_own_storage(tensor) else None)


def _layout_fault(tensor: torch.Tensor) -> str | None:
    if tensor.is_nested:
        return "must be a dense tensor, but is nested"
    return None if tensor.layout == torch.strided else f"must be a dense tensor, but has the layout {tensor.layout}"


def _storage_fault(tensor: torch.Tensor) -> str | None:
    if not tensor.numel():
        return None
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    needed = (tensor.storage_offset() + last + 1) * tensor.itemsize
    try:
        storage = tensor.untyped_storage()
        held = storage.nbytes() if storage.data_ptr() else 0
    except RuntimeError:
        held = 0
    if held >= needed:
        return None
    return (
        f"has shape {list(tensor.shape)}, which needs {needed} bytes, but its storage holds {held}; "
        "its memory was freed, or never allocated"
    )


def _input_label(op: Op, position: int) -> str:
    tensor = op.input_at(position)
    return f"input '{tensor.name}[{position - len(op.inputs) + 1}]'" if tensor.variadic else f"input '{tensor.name}'"


def check(op: Op, label: str, value: Any) -> None:
    if found := fault(value):
        raise OpError(f"{op.name}: {label} {found}") from None


def check_inputs(op: Op, inputs: Sequence[Any], when: str = "") -> None:
    for position, tensor in enumerate(inputs):
        check(op, _input_label(op, position) + when, tensor)


def for_kernel(op: Op, position: int, tensor: torch.Tensor) -> torch.Tensor:
    """The tensor or a copy, as C++ expects an array: contiguous, aligned, and with each bool 0 or 1."""
    if found := _layout_fault(tensor) or _storage_fault(tensor):
        raise OpError(f"{op.name}: {_input_label(op, position)} {found}")
    if tensor.data_ptr() % tensor.itemsize:
        tensor = tensor.clone(memory_format=torch.contiguous_format)
    tensor = tensor.contiguous()
    # Looking would wait for a device, whose math kernels take any byte as it is.
    if tensor.dtype == torch.bool and tensor.is_cpu and tensor.numel() and tensor.view(torch.uint8).max().item() > 1:
        return tensor.view(torch.uint8) != 0
    return tensor


def plain_address(tensor: torch.Tensor) -> int:
    """The address of a tensor that needs nothing of `for_kernel`, or else 0. Every call pays for this."""
    try:
        address, storage = tensor.data_ptr(), tensor.untyped_storage()
        start = storage.data_ptr()
        is_inside = start and address + tensor.nbytes <= start + storage.nbytes()
    except RuntimeError:
        return 0
    is_plain = is_inside and tensor.is_contiguous() and not (address % tensor.itemsize or tensor.is_nested)
    return address if is_plain and tensor.dtype is not torch.bool else 0
