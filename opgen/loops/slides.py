"""Positions that follow from one linear sum of indices, as a window's do, with whatever rule it has for its edges."""

from __future__ import annotations

from typing import NamedTuple

from opgen.lang.labels import Labels
from opgen.loops.algebra import ONE, ZERO, call, can_fail, is_call, rewritten, unchanged
from opgen.loops.linear import Linear, linear
from opgen.loops.values import WHOLE_LOOPS, Checked, Value
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Pointwise, Scan


class Sliding(NamedTuple):
    position: Value
    core: Value
    """The linear part. Nothing else in the position varies."""
    form: Linear
    is_checked: bool
    """The call fails if the core is outside the axis."""

    def position_at(self, core: Value, labels: Labels) -> Value:
        return rewritten([self.position], unchanged, labels, {self.core: core})[self.position]


def as_sliding(position: Value, size: Value) -> Sliding | None:
    """One that is clipped to an empty axis is still an error, which is for the caller to rule out."""
    is_checked = isinstance(position, Checked)
    bare = position.value if isinstance(position, Checked) else position
    if can_fail(bare) or any(isinstance(each, (*WHOLE_LOOPS, Scan)) for each in walk([bare])):
        return None
    if form := linear(bare, bare.axes):
        return Sliding(bare, bare, form, is_checked)
    if is_checked and not (is_call(bare, "clip") and bare.args[1:] == (ZERO, call("subtract", size, ONE))):
        return None
    for core in reversed(walk([bare])):
        if core.axes == bare.axes and (form := linear(core, core.axes)) and _varies_only_by(bare, core):
            return Sliding(bare, core, form, False)
    return None


def _varies_only_by(position: Value, core: Value) -> bool:
    reached = walk([position], lambda value: value.args if value.axes and value is not core else ())
    return all(isinstance(value, Pointwise) or value is core or not value.axes for value in reached)
