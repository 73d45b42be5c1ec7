"""Gathers that are runs of evenly spaced elements."""

from __future__ import annotations

from dataclasses import replace

from opgen.lang.labels import Labels
from opgen.loops.algebra import ONE, ZERO, at, call, unchanged
from opgen.loops.linear import linear
from opgen.loops.naming import name_for
from opgen.loops.statements import Loop, Nest, Start, Statement, Update, map_loops, own_values, rewrite, with_body
from opgen.loops.values import Carried, Carry, Gather, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget


def stride_windows(version: Version, target: CpuTarget) -> Version:
    """A gather whose positions advance evenly across lanes becomes a plain or strided load, masked at the edges."""

    def on_loop(nest: Nest) -> list[Loop]:
        return [with_runs(nest[-1], version.labels) if nest[-1].vectors else nest[-1]]

    return version.with_body(map_loops(version.body, on_loop))


def with_runs(loop: Loop, labels: Labels) -> Loop:
    def rule(gather: Value) -> Value | None:
        if not isinstance(gather, Gather) or not gather.slide or loop.axis in gather.offset.axes | gather.place.axes:
            return None
        form = linear(gather.slide.position, [loop.axis])
        if not form or not form.slopes:
            return None
        run = Index(loop.axis), form.slopes[loop.axis]
        return replace(gather, slide=gather.slide._replace(position=form.rest, run=run))

    return with_body(loop, rewrite(loop.body, rule, labels))


def reuse_taps(version: Version, target: CpuTarget) -> Version:
    """What one row's next tap would load is what its neighbour has just loaded, so it is handed on in a register."""

    def on_loop(nest: Nest) -> list[Statement]:
        loop, labels = nest[-1], version.labels
        if loop.vectors or loop.inner_loops or not version.space[loop.axis].is_brief:
            return [loop]
        taps = [value for value in own_values(nest) if isinstance(value, Gather) and not value.fill]
        following = {tap: at(tap, loop.axis, call("add", Index(loop.axis), ONE), labels) for tap in taps}
        carries = {
            tap: Carry(name_for(tap, labels), loop.axis, tap.kind, tap.axes - {loop.axis})
            for tap in taps
            if following[tap] in taps and tap.kind != "int32"
        }
        held: dict[Value, Value] = {tap: Carried(carry, "before") for tap, carry in carries.items()}
        starts = [Start(carry, at(tap, loop.axis, ZERO, labels)) for tap, carry in carries.items()]
        # Each is handed on before it is replaced.
        updates: list[Statement] = []
        pending = [tap for tap in carries if tap not in following.values()]
        for tap in pending:
            updates.append(Update(carries[tap], (following[tap],)))
            pending += [each for each in carries if each is following[tap]]
        body = rewrite([*loop.body, *updates], unchanged, labels, held)
        return [*starts, replace(loop, body=body, carries=(*loop.carries, *carries.values()))]

    return version.with_body(map_loops(version.body, on_loop))
