"""Chooses the loops whose steps are vectors, and where they stand in their nests."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import ONE, ZERO, call, joined
from opgen.loops.space import OUTER, Space
from opgen.loops.statements import (
    Body,
    Declare,
    Deposit,
    Loop,
    Multiply,
    Nest,
    Sort,
    Statement,
    Store,
    Swap,
    Update,
    bound_in,
    descend,
    nests,
    own_values,
    roots_of,
    vector_loop_in,
    with_body,
)
from opgen.loops.values import Buffer, Gather, Load, Named, Value
from opgen.loops.version import Version
from opgen.passes.costs import ACCESS, cost
from opgen.passes.cpu.tiles import tiled_accesses
from opgen.passes.cpu.windows.deposits import merges_whole_vectors
from opgen.passes.strides import is_alternate, is_contiguous, is_scattered
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Index
from opgen.targets.target import CpuTarget

# Reducing the lanes of a vector takes about as long as transposing this many elements.
_ELEMENTS_PER_REDUCTION = 32
# An outer axis is more often short than an inner one, so it must win by a margin.
_CLEARLY_LESS = 0.95
# Clearing and transposing a vector of a plane takes as long as this many single deposits.
_DEPOSITS_FOR_AN_ELEMENT = Named("deposits for an element", 5)


def vectorise(version: Version, target: CpuTarget) -> Version:
    """On each path through a nest, makes a vector loop of the one that gives the lowest estimated cost."""
    return version.with_body(
        vectorised(each, version.space, target) if isinstance(each, Loop) else each for each in version.body
    )


def vectorised(loop: Loop, space: Space, target: CpuTarget) -> Loop:
    return _Estimate(space, target).best((loop,))[1]


class _Estimate:
    def __init__(self, space: Space, target: CpuTarget) -> None:
        self._space, self._target = space, target
        self._work: dict[Loop, list[Value | Store]] = {}

    def best(self, nest: Nest) -> tuple[float, Loop]:
        loop = nest[-1]
        total, body = self._own(nest, None) / (self._target.lanes if merges_whole_vectors(nest, self._space) else 1), []
        for statement in loop.body:
            if isinstance(statement, Loop):
                inner, statement = self.best((*nest, statement))
                total += inner
            body.append(statement)
        if self._can_be_vector(loop) and (whole := self._with_lanes(nest, loop.axis)) < _CLEARLY_LESS * total:
            return whole, replace(_scalar(loop), vectors=1)
        return total, replace(loop, body=tuple(body), vectors=0)

    def _can_be_vector(self, loop: Loop) -> bool:
        axis = self._space[loop.axis]
        for each in descend(loop.body):
            if isinstance(each, Multiply | Sort) or (
                isinstance(each, Swap) and not self._space[each.carry.axis].is_step
            ):
                return False
        tables = (each.buffer.block for each in descend(loop.body) if isinstance(each, Declare))
        if any(self._space[name].most for block in tables for name in block):
            # A block is sized for the cache, which one for each lane would not fit.
            return False
        if any(loop.axis in nest[-1].end.axes for nest in nests(loop.body)):
            return False
        loads = (each for each in walk(roots_of(loop.body)) if isinstance(each, Load))
        if any(loop.axis in at.axes and not isinstance(at, Index) for each in loads for at in each.place.indices):
            # Its lanes would not be evenly apart.
            return False
        return not (loop.is_sequential or loop.axis == OUTER or axis.is_short or axis.is_scalar or axis.is_brief)

    def _with_lanes(self, nest: Nest, axis: str) -> float:
        return self._own(nest, axis) + sum(self._with_lanes((*nest, inner), axis) for inner in nest[-1].inner_loops)

    def _own(self, nest: Nest, axis: str | None) -> float:
        """Of the last loop's own steps, with lanes along `axis`."""
        loop, space, costs = nest[-1], self._space, self._target.costs
        if loop not in self._work:
            self._work[loop] = [*own_values(nest), *(each for each in loop.body if isinstance(each, Store))]
            self._work[loop] += 2 * [each.access for each in loop.body if isinstance(each, Deposit)]
        count = space.nominal_volume(bound_in(nest))
        steps = count / min(self._target.lanes, space.nominal_size(axis)) if axis else count
        total = steps * sum(isinstance(each, Update) for each in loop.body)
        if loop.axis == axis:
            total += len(loop.carries) * costs.across_lanes * count / space.nominal_size(axis)
        for item in self._work[loop]:
            if not axis or not is_scattered(item, axis):
                total += steps * (ACCESS + 1 if isinstance(item, Store) else cost(item))
                continue
            each = costs.scattered_store if isinstance(item, Store) else costs.scattered_load
            each = costs.alternate_access if is_alternate(item, axis) else each
            # A load that an enclosing loop repeats can be packed once.
            if isinstance(item, Load) and item.axes < bound_in(nest):
                total += space.nominal_volume(item.axes) * each + steps * ACCESS
            else:
                total += count * each
        return total


def _scalar(loop: Loop) -> Loop:
    return replace(loop, vectors=0, body=tuple(_scalar(each) if isinstance(each, Loop) else each for each in loop.body))


def _vector_loops(version: Version) -> list[Loop]:
    return [nest[-1] for nest in nests(version.body) if nest[-1].vectors]


def split_short_rows(version: Version, target: CpuTarget) -> list[Version]:
    """A vector along a short axis is mostly empty. Adds a version for that, with lanes along another axis."""
    # The last vector loop is the main one, since those before it only prepare for it.
    loops = _vector_loops(version)
    is_jammed = any(axis.is_scalar for axis in version.space.axes)
    if not loops or version.is_for_few or version.is_rare or is_jammed:
        return [version]
    if isinstance(size := version.space.extent(loops[-1].axis), Const):
        return [version]
    axis = loops[-1].axis
    across = vectorise(replace(version, space=version.space.with_short(axis)), target)
    if not (others := _vector_loops(across)):
        return [version]
    if any(isinstance(value, Gather) and others[-1].axis in value.offset.axes for value in across.values()):
        # One short vector reads a row sooner than a gather reads its elements.
        return [version]
    if _scalar_deposits(across) > _scalar_deposits(version) and not has_planes_for_lanes(loops[-1]):
        # So does it merge one sooner.
        return [version]
    short = target.lanes
    if not needs_a_gather(across):
        reducing = sum(bool(loop.carries) for loop in loops if loop.axis == axis)
        short = min(reducing, 2) * _ELEMENTS_PER_REDUCTION or short
    is_short = call("less", size, Named("short row", short))
    test = call("both", is_short, call("less", size, version.space.extent(others[-1].axis)))
    if has_planes_for_lanes(loops[-1]):
        test = call("both", test, _is_sparse(loops[-1], version.space))
    return [replace(across, is_optional=True).when(test, f"short_{axis}"), version]


def has_planes_for_lanes(loop: Loop) -> bool:
    """Whether each lane of a vector loop scatters into scratch memory of its own."""
    tables = (each.place.memory for each in descend(loop.body) if isinstance(each, Deposit))
    return any(isinstance(each, Buffer) and loop.axis in each.within for each in tables)


def _is_sparse(loop: Loop, space: Space) -> Value:
    """Whether the empty lanes of those planes cost more than the other lanes' deposits would, made one at a time."""
    deposits = [(each, nest) for nest in nests(loop.body) for each in nest[-1].body if isinstance(each, Deposit)]
    count = joined("add", (space.room(each.axis for each in nest) for _, nest in deposits), ZERO)
    tables = dict.fromkeys(each.place.memory for each, _ in deposits)
    room = joined("add", (space.room(each.axes) for each in tables if isinstance(each, Buffer)), ZERO)
    others = call("subtract", space.extent(loop.axis), ONE)
    return call("less", call("multiply", others, count), call("multiply", room, _DEPOSITS_FOR_AN_ELEMENT))


def _scalar_deposits(version: Version) -> int:
    scalar = (nest[-1] for nest in nests(version.body) if not vector_loop_in(nest))
    return sum(isinstance(each, Deposit) for loop in scalar for each in loop.body)


def needs_a_gather(version: Version) -> bool:
    """Whether a loop within a vector loop has an access whose lanes lie apart, and that no tile can serve."""
    for nest in nests(version.body):
        if vector := vector_loop_in(nest[:-1]):
            work = [*own_values(nest), *(each for each in nest[-1].body if isinstance(each, Store))]
            if sum(is_scattered(each, vector.axis) for each in work) > len(tiled_accesses(version, nest)):
                return True
    return False


def interchange(version: Version, target: CpuTarget) -> Version:
    """Puts a vector loop inside its neighbours, but for those that gain from walking within one of its steps."""

    def reordered(body: Body, outer: Nest) -> Body:
        return tuple(arranged(each, outer) if isinstance(each, Loop) else each for each in body)

    def arranged(first: Loop, outer: Nest) -> Statement:
        chain = [first]
        while not chain[-1].carries and len(chain[-1].body) == 1 and (inner := chain[-1].inner_loops):
            if inner[0].carries or not inner[0].end.axes <= bound_in(outer):
                break
            chain.append(inner[0])
        body = reordered(chain[-1].body, (*outer, *chain))
        if vector := vector_loop_in(tuple(chain)):
            inside = _inside_vector_loop(vector.axis, (*outer, *chain), bound_in(tuple(chain)), version.space)
            chain.sort(key=lambda loop: (loop.axis in inside and loop is not vector, loop is vector))
        for loop in reversed(chain):
            body = (with_body(loop, body),)
        return body[0]

    return version.with_body(reordered(version.body, ()))


def _inside_vector_loop(vector: str, nest: Nest, movable: frozenset[str], space: Space) -> set[str]:
    inside: set[str] = set()
    loads = [value for value in walk(roots_of(nest[-1].body)) if isinstance(value, Load) and vector in value.axes]
    for load in loads:
        if not all(space[axis].is_brief for axis in load.axes - bound_in(nest)):
            # A contraction: one step's panel of this input stays in cache for all of them. A filter does anyway.
            inside |= movable - load.axes
    for gather in walk(roots_of(nest[-1].body)):
        if isinstance(gather, Gather) and vector in gather.offset.axes and not isinstance(gather.offset, Load):
            # Its offsets are then computed once for all of them.
            inside |= movable - gather.offset.axes
    stores = [each for each in descend(nest[-1].body) if isinstance(each, Store)]
    accesses: list[Load | Store] = [*(load for load in loads if movable <= load.axes), *stores]
    for access in accesses:
        if is_scattered(access, vector):
            # A transposition: each lane then walks along its own cache line.
            strides = {axis: access.place.stride_along(axis) for axis in movable}
            inside |= {axis for axis, stride in strides.items() if stride and is_contiguous(stride)}
    return inside
