"""Finds the axes for each index of which a `for` can run by itself."""

from __future__ import annotations

from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.graph import NO_AXES, axes_of, walk
from opgen.runtime.python.math.nodes import (
    Argsort,
    Const,
    History,
    Index,
    Loop,
    Math,
    Part,
    Pointwise,
    Reduce,
    Scalar,
    Scan,
    Scatter,
    Step,
    Take,
)


def independent_axes(loop: Loop, bodies: Bodies) -> frozenset[str]:
    """Those that everything it gives has, and along which no step reads from another index."""
    shared = frozenset.intersection(*(each.axes for each in [*loop.previous, *loop.records]))
    return shared - _crossed_in(loop, bodies)


def slicing_step(take: Take) -> Step | None:
    """The variable `t` of `x[t]`, and of `take(x, L=L - 1 - t)`."""
    step = _counted_from_the_end(take) or take.indices[0]
    return step if isinstance(step, Step) and take.along == (step.axis,) and not take.fill else None


def reversed_record(node: Math) -> History | None:
    """The record `h` of `take(h, L=L - 1 - index(L))`."""
    if isinstance(node, Take) and isinstance(node.source, History) and node.axes == node.source.axes:
        axis = node.source.loop.axis
        return node.source if node.along == (axis,) and _counted_from_the_end(node) is Index(axis) else None
    return None


def _counted_from_the_end(take: Take) -> Math | None:
    match take:
        case Take(_, (axis,), (Pointwise("subtract", (Pointwise("subtract", (Scalar(size), Const(1))), count)),)):
            return count if size.op in ("size", "attribute") and size.value == axis else None
    return None


def _crossed_in(loop: Loop, bodies: Bodies) -> frozenset[str]:
    body = bodies.of(loop)
    # What a step reads as `x[t]` is computed within that step.
    sliced = [node.source for node in body.inner if isinstance(node, Take) and slicing_step(node) is loop.step]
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
