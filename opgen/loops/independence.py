"""Finds the axes for each index of which a `for` can run by itself."""

from __future__ import annotations

from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.graph import NO_AXES, axes_of, walk
from opgen.runtime.python.math.nodes import Argsort, Loop, Math, Part, Reduce, Scan, Scatter, Take


def independent_axes(loop: Loop, bodies: Bodies) -> frozenset[str]:
    """Those that everything it gives has, and along which no step reads from another index."""
    shared = frozenset.intersection(*(each.axes for each in [*loop.previous, *loop.records]))
    return shared - _crossed_in(loop, bodies)


def _crossed_in(loop: Loop, bodies: Bodies) -> frozenset[str]:
    body = bodies.of(loop)
    # What a step reads as `x[t]` is computed within that step.
    sliced = [node.source for node in body.inner if isinstance(node, Take) and node.indices == (loop.step,)]
    reached = walk(sliced, lambda node: node.args if loop.axis in node.axes else ())
    within = [*body.inner, *(node for node in reached if loop.axis in node.axes)]
    return NO_AXES.union(*(_crossed_by(node, bodies) for node in within))


def _crossed_by(node: Math, bodies: Bodies) -> frozenset[str]:
    match node:
        case Reduce(over=axes) | Take(along=axes):
            return frozenset(axes)
        case Part(axis=axis) | Scan(axis=axis) | Argsort(axis=axis):
            return frozenset([axis])
        case Scatter(_, over, along):
            return frozenset(over + along)
        case Loop():
            whole = axes_of([*node.previous, *node.records]) - independent_axes(node, bodies)
            return whole | {node.axis} | _crossed_in(node, bodies)
    return NO_AXES
