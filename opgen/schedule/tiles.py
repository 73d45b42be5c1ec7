"""Finds the accesses that are best transposed in registers: their lanes lie apart, but their steps are neighbours."""

from __future__ import annotations

from collections.abc import Iterator

from opgen.lang.graph import Node
from opgen.schedule.costs import is_alternate, is_scattered
from opgen.schedule.ir import Loop, Statement, Store, accesses, descend, place_of, values_and_stores
from opgen.schedule.values import Values, is_const

_MOST_TILES = 8


def add_tiles(values: Values, body: list[Statement]) -> None:
    for lanes, loop in _under_vectors(body):
        loop.tiled = _tiled(values, lanes, loop)


def needs_no_gather(values: Values, body: list[Statement]) -> bool:
    """Whether every access that an inner loop makes with its lanes apart could go through a tile."""
    for lanes, loop in _under_vectors(body):
        if sum(is_scattered(each, lanes) for each in values_and_stores(loop)) > len(_tiled(values, lanes, loop)):
            return False
    return True


def _under_vectors(body: list[Statement]) -> Iterator[tuple[str, Loop]]:
    """Each loop within a vector loop, with the vector axis."""
    for vector in descend(body):
        if isinstance(vector, Loop) and vector.vectors:
            yield from ((vector.axis, each) for each in descend(vector.body) if isinstance(each, Loop))


def _tiled(values: Values, lanes: str, loop: Loop) -> list[Node | Store]:
    return [each for each in accesses(loop) if _suits(values, each, lanes, loop.axis)][:_MOST_TILES]


def _suits(values: Values, access: Node | Store, lanes: str, steps: str) -> bool:
    tensor, indices, strides = place_of(access)
    kind = (access.value if isinstance(access, Store) else access).kind
    if kind != "float" or values.op.tensor(tensor).default is not None:
        return False
    moving = [(index, stride) for index, stride in zip(indices, strides, strict=True) if steps in index.axes]
    walks_along = len(moving) == 1 and moving[0][0].op == "index" and is_const(moving[0][1], 1)
    return walks_along and is_scattered(access, lanes) and not is_alternate(access, lanes)
