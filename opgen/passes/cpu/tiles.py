"""Rearranges lanes in registers, where they lie apart in memory."""

from __future__ import annotations

import itertools

from opgen.loops.algebra import ONE, ZERO, unchanged
from opgen.loops.binding import made_within
from opgen.loops.cpu_values import FromTile
from opgen.loops.statements import (
    InTiles,
    Nest,
    Statement,
    Store,
    StorePair,
    ToTile,
    map_loops,
    own_values,
    rewrite,
    vector_loop_in,
    with_body,
)
from opgen.loops.values import Buffer, Load, Value
from opgen.loops.version import Version
from opgen.passes.strides import is_alternate, is_scattered, own_accesses
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget

_MOST_TILES = 8


def transpose_in_tiles(version: Version, target: CpuTarget) -> Version:
    """An access whose lanes lie in separate rows, and whose steps walk along them, is transposed a block at a time."""

    def tiled(nest: Nest) -> list[Statement]:
        loop, accesses = nest[-1], tiled_accesses(version, nest)
        if not accesses:
            return [loop]
        body = [
            ToTile(each.place, each.value, each.guard) if isinstance(each, Store) and each in accesses else each
            for each in loop.body
        ]
        reads: dict[Value, Value] = {each: FromTile(each.place) for each in accesses if isinstance(each, Load)}
        return [InTiles((with_body(loop, rewrite(body, unchanged, version.labels, reads)),))]

    return version.with_body(map_loops(version.body, tiled))


def tiled_accesses(version: Version, nest: Nest) -> list[Load | Store]:
    """Those of the last loop that suit a tile."""
    if not (vector := vector_loop_in(nest[:-1])):
        return []

    def suits(access: Load | Store) -> bool:
        place, kind = access.place, access.value.kind if isinstance(access, Store) else access.kind
        if kind != "float" or (isinstance(place.memory, str) and version.op.tensor(place.name).default is not None):
            return False
        steps = nest[-1].axis
        walks_along = Index(steps) in place.indices and place.stride_along(steps) is ONE
        return walks_along and is_scattered(access, vector.axis) and not is_alternate(access, vector.axis)

    # A tile is filled before its steps run, so they may not change what it is filled from.
    made = made_within(vector)
    loads = (each for each in own_values(nest) if isinstance(each, Load) and isinstance(each.place.memory, Buffer))
    ready = [each for each in loads if each.place.memory not in made]
    return list(filter(suits, [*own_accesses(nest), *ready]))[:_MOST_TILES]


def pair_stores(version: Version, target: CpuTarget) -> Version:
    """Two stores that fill the even and the odd elements along the vector axis become one."""

    def paired(nest: Nest) -> list[Statement]:
        loop, vector = nest[-1], vector_loop_in(nest)
        stores = [each for each in loop.body if isinstance(each, Store) and vector and is_alternate(each, vector.axis)]
        body = list(loop.body)
        for even, odd in itertools.combinations(stores, 2):
            following = even.place._replace(indices=(*even.place.indices[:-1], ONE))
            if even.place.indices[-1] is ZERO and odd.place == following:
                body[body.index(odd)] = StorePair(even.place, even.value, odd.value, even.guard)
                body.remove(even)
        return [with_body(loop, body)]

    return version.with_body(map_loops(version.body, paired))
