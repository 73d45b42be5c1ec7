"""The entry of a kernel that has 4-bit tensors, which has them unpacked and packed."""

from __future__ import annotations

from collections.abc import Container, Sequence

from opgen.runtime.python.model.dtypes import PACKED
from opgen.spec.model import Combination, Op, Tensor


def has_nibbles(op: Op, combination: Combination) -> bool:
    return any(tensor.dtype_in(combination).name in PACKED for tensor in op.tensors)


def unpacking_call(
    op: Op, combination: Combination, kernel: str, as_bytes: Container[str] = (), halved: str | None = None
) -> str:
    """The inputs in `as_bytes` stay packed, and the kernel is told half of the size `halved`."""

    def listed(tensors: Sequence[Tensor]) -> str:
        entries = (
            f"{{/* {tensor.name} */ {position}, /* signed */ {str(dtype == 'int4').lower()}}}"
            for position, tensor in enumerate(tensors)
            if (dtype := tensor.dtype_in(combination).name) in PACKED and tensor.name not in as_bytes
        )
        return f"{{{', '.join(entries)}}}"

    fields = [listed(op.inputs), listed(op.outputs)]
    if halved:
        fields.append(f"&{size_in_call(op, halved)}")
    return f"run_unpacked(call, {kernel}, {{{', '.join(fields)}}})"


def size_in_call(op: Op, size: str) -> str:
    return f"call.sizes[/* {size} */ {op.sizes.index(size)}]"
