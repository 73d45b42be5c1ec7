"""How the accesses within some statements lie along an axis, which decides where neighbouring threads should go."""

from __future__ import annotations

from collections.abc import Iterable

from opgen.loops.algebra import ONE
from opgen.loops.statements import Deposit, Statement, Store, Update, descend, roots_of
from opgen.loops.values import Gather, Place, Value, place_of
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Index

Access = Place | Gather
_NOMINAL_SIZE = 64


def accesses_in(body: Iterable[Statement]) -> list[Access]:
    body, found = tuple(body), list[Access]()
    for statement in descend(body):
        match statement:
            case Store(place) | Update(home=Place() as place):
                found.append(place)
            case Deposit():
                found.append(statement.access)
    return found + read_by(roots_of(body))


def read_by(values: Iterable[Value]) -> list[Access]:
    return [value if isinstance(value, Gather) else place for value in walk(values) if (place := place_of(value))]


def is_adjacent(access: Access, axis: str) -> bool:
    """Whether neighbouring indices give neighbouring elements."""
    if isinstance(access, Gather):
        slides = bool(access.slide and axis in access.slide.axes)
        return axis not in access.offset.axes and (slides or is_adjacent(access.place, axis))
    return Index(axis) in access.indices and access.stride_along(axis) is ONE


def adjacency(accesses: Iterable[Access], axis: str) -> int:
    """Roughly, how many elements lie side by side along the axis. The largest tensors decide."""
    return sum(_NOMINAL_SIZE ** len(access.axes) for access in accesses if is_adjacent(access, axis))
