"""Hides the wait for memory at the start of each step of a `for`."""

from __future__ import annotations

from opgen.loops.algebra import ONE, ZERO
from opgen.loops.statements import Loop, Nest, PrefetchStep, bound_in, map_loops, nests, vector_loop_in, with_body
from opgen.loops.values import Place
from opgen.loops.version import Version
from opgen.passes.strides import own_accesses
from opgen.runtime.python.math.nodes import Const, Index
from opgen.targets.target import CpuTarget


def prefetch_steps(version: Version, target: CpuTarget) -> Version:
    """Where each step of a `for` reads a short run, far from the last step's, asks for the next one."""

    def prefetching(nest: Nest) -> list[Loop]:
        loop = nest[-1]
        if loop.axis not in version.space.steps or not loop.inner_loops:
            return [loop]
        places = dict.fromkeys(access.place for inner in nests([loop], nest[:-1]) for access in own_accesses(inner))
        hints = [hint for place in places if (hint := _hint(version, place, nest))]
        return [with_body(loop, [*hints, *loop.body]) if len(hints) <= target.memory.prefetch_streams else loop]

    return version.with_body(map_loops(version.body, prefetching))


def _hint(version: Version, place: Place, nest: Nest) -> PrefetchStep | None:
    step, bound, vector = Index(nest[-1].axis), bound_in(nest), vector_loop_in(nest)
    if step not in place.indices or not all(isinstance(index, Index | Const) for index in place.indices):
        return None
    position = place.indices.index(step)
    if not any(index.axes & bound for index in place.indices[position + 1 :]):
        # The steps' runs are neighbours, which the processor follows by itself.
        return None
    inner = place.axes - bound
    along = {*inner, vector.axis} if vector and vector.axis in place.axes else inner
    if len(along) > 1 or any(place.stride_along(axis) is not ONE for axis in along):
        return None
    start = place._replace(indices=tuple(ZERO if index.axes & inner else index for index in place.indices))
    return PrefetchStep(start, place.strides[position], version.space.room(inner))
