"""How the lanes of a vector lie in memory. A buffer's layout follows its accesses, but for its block."""

from __future__ import annotations

from opgen.loops.algebra import ONE
from opgen.loops.statements import Nest, Store, own_values
from opgen.loops.values import Broadcast, Gather, Load, Value
from opgen.runtime.python.math.nodes import Const

Access = Load | Gather | Store


def is_contiguous(stride: Value | None) -> bool:
    """Whether lanes at this stride are neighbours, or all the same element."""
    return stride is None or stride is ONE or (isinstance(stride, Broadcast) and stride.fact == "moves")


def lane_stride(access: Access, axis: str) -> Value | None:
    memory = access.place.memory
    return access.place.stride_along(axis) if isinstance(memory, str) or axis in memory.block[:-1] else None


def is_scattered(access: Value | Store, axis: str) -> bool:
    """Whether the lanes of a vector along `axis` lie apart in memory."""
    if isinstance(access, Gather):
        slides = access.slide and axis in access.slide.axes
        if axis in access.offset.axes or (slides and lane_stride(access, axis)):
            return True
    return isinstance(access, Access) and not is_contiguous(lane_stride(access, axis))


def is_alternate(access: Value | Store, axis: str) -> bool:
    return isinstance(access, Access) and lane_stride(access, axis) is Const(2)


def is_adjacent(access: Access, axis: str) -> bool:
    return lane_stride(access, axis) is ONE


def own_accesses(nest: Nest) -> list[Load | Store]:
    """The plain loads and stores of tensors that each step of the last loop makes."""
    found = [each for each in [*own_values(nest), *nest[-1].body] if isinstance(each, Load | Store)]
    return [access for access in found if isinstance(access.place.memory, str)]
