"""How many vectors one step of a vector loop covers, and how it feeds its sums."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import is_call, unchanged
from opgen.loops.statements import (
    Deposit,
    Loop,
    Nest,
    Statement,
    Store,
    Update,
    map_loops,
    nests,
    own_values,
    rewrite,
    roots_of,
    with_body,
)
from opgen.loops.values import Buffer, Carry, Fused, Gather, Load, Pick, Value
from opgen.loops.version import Version
from opgen.passes.costs import total_cost
from opgen.passes.cpu.vectors import has_planes_for_lanes, needs_a_gather
from opgen.passes.strides import is_scattered
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Index
from opgen.targets.target import CpuTarget

_MOST_VECTORS = _MOST_PARTS = 4
# The instructions of one step, past which more vectors hide no more latency.
_LONG_STEP, _VERY_LONG_STEP = 60, 150
_SPARE_REGISTERS = 4


def write_out_picks(version: Version, target: CpuTarget) -> Version:
    """A loop over the parts of a `stack` becomes a store for each, so that what the parts share is computed once."""

    def written_out(nest: Nest) -> list[Statement]:
        loop, count = nest[-1], version.space.fixed_size(nest[-1].axis)
        if not count or count > _MOST_PARTS or loop.vectors or loop.carries or len(loop.body) != 1:
            return [loop]
        inner, index = loop.body[0], Index(loop.axis)
        if not isinstance(inner, Loop) or inner.carries or not all(isinstance(each, Store) for each in inner.body):
            return [loop]
        values = walk(roots_of(inner.body))
        is_picking = any(isinstance(value, Pick) and value.position is index for value in values)
        if not is_picking or loop.axis in inner.end.axes or any(_needs_the_loop(value, loop.axis) for value in values):
            return [loop]
        parts = (rewrite(inner.body, unchanged, version.labels, {index: Const(at)}) for at in range(count))
        return [with_body(inner, (store for part in parts for store in part))]

    return version.with_body(map_loops(version.body, written_out))


def _needs_the_loop(value: Value, axis: str) -> bool:
    """A gather finds its place in a buffer by the indices of loops."""
    return isinstance(value, Gather) and isinstance(value.place.memory, Buffer) and axis in value.place.axes


def widen_steps(version: Version, target: CpuTarget) -> Version:
    """Several vectors a step hide latency, until their values no longer fit in registers."""
    # A gather is long to compile.
    if version.is_rare or version.is_long or (version.is_for_few and needs_a_gather(version)):
        return version

    def widened(nest: Nest) -> list[Loop]:
        loop = nest[-1]
        if loop.vectors and not loop.inner_loops and len(loop.carries) >= _MOST_VECTORS:
            # Its own accumulators hide the latency.
            return [replace(loop, is_peeled=True)]
        if loop.vectors and (_is_over_a_quantised_block(version, nest) or _fills_registers(loop, target)):
            return [replace(loop, is_peeled=True)]
        return [replace(loop, vectors=_vectors(nest, target)) if loop.vectors else loop]

    return version.with_body(map_loops(version.body, widened))


def _is_over_a_quantised_block(version: Version, nest: Nest) -> bool:
    """Integers that share a scale are a vector or a few, so wider steps would seldom run."""
    loop = nest[-1]
    if loop.inner_loops or loop.carries or len(nest) < 2:
        return False
    loads = [value for value in walk(roots_of(loop.body)) if isinstance(value, Load)]
    own = [each for each in loads if loop.axis in each.axes]
    scales = [each for each in loads if each.kind == "float" and nest[-2].axis in each.axes and each not in own]
    return bool(scales and own) and all(each.kind == "int32" for each in own)


def _fills_registers(loop: Loop, target: CpuTarget) -> bool:
    """A tile of sums has no register left for the mask of a short step."""
    most = max(len(nest[-1].carries) for nest in nests([loop]))
    return most >= target.registers // 2


def _vectors(nest: Nest, target: CpuTarget) -> int:
    loop = nest[-1]
    within = list(nests([loop], nest[:-1]))
    accumulators = max(sum(bool(carry.merge) for carry in each[-1].carries) for each in within)
    heaviest = max(total_cost(own_values(each)) for each in within if not each[-1].inner_loops)
    work = [*own_values(nest), *(each for each in loop.body if isinstance(each, Store))]
    if not loop.inner_loops and any(is_scattered(each, loop.axis) for each in work):
        return 1
    if has_planes_for_lanes(loop):
        # They should stay in cache.
        return 1
    if sum(isinstance(each, Deposit) for each in loop.body) >= _MOST_VECTORS:
        # What they send already fills the registers.
        return 1
    room = target.registers - _SPARE_REGISTERS
    if 2 * accumulators > room or heaviest > _VERY_LONG_STEP:
        return 1
    is_light = heaviest <= _LONG_STEP and _MOST_VECTORS * max(accumulators + 1, _most_live(nest)) <= room
    is_filled = not isinstance(loop.end, Const) or not 2 * target.lanes <= loop.end.value < _MOST_VECTORS * target.lanes
    return _MOST_VECTORS if is_light and is_filled else 2


def _most_live(nest: Nest) -> int:
    """How many vectors that are read more than once the loop's own steps hold at a time."""
    loop = nest[-1]
    readers: dict[Value, list[int]] = {}
    reads = [*(value.args for value in own_values(nest)), *(statement.operands for statement in loop.body)]
    for position, operands in enumerate(reads):
        for value in operands:
            if loop.axis in value.axes and not isinstance(value, Index):
                readers.setdefault(value, []).append(position)
    spans = [(places[0], places[-1]) for places in readers.values() if len(places) > 1]
    return max((sum(first <= start <= last for first, last in spans) for start, _ in spans), default=0)


def accumulate_products(version: Version, target: CpuTarget) -> Version:
    """Where several sums run side by side, each product of a term goes straight to its sum, which saves an addition."""

    def apart(statement: Statement) -> list[Statement]:
        match statement:
            case Update(Carry(merge="sum") as carry, (Fused("multiply_add", (left, right, rest)),)):
                if is_call(rest, "multiply"):
                    return [Update(carry, rest.args), Update(carry, (left, right))]
        return [statement]

    def on_loop(nest: Nest) -> list[Loop]:
        loop = nest[-1]
        return [with_body(loop, (part for each in loop.body for part in apart(each))) if loop.is_peeled else loop]

    return version.with_body(map_loops(version.body, on_loop))
