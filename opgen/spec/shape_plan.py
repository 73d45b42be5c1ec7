"""Orders the solving of an op's sizes, and proves that every size can be found."""

from __future__ import annotations

from collections.abc import Iterable

from opgen.errors import Fault, Report, Span, nearest
from opgen.spec.model import ELLIPSIS, Axis, Group, Op, ShapePlan, Tensor


def plan_shapes(op: Op, places: dict[str, Span], report: Report) -> tuple[ShapePlan, frozenset[str]]:
    """`places` says where each size is first written. Also gives the tensors whose axes were reported as faulty."""
    required = [index for index, tensor in enumerate(op.inputs) if not tensor.omittable]
    placing, groups = _order_placing(op, required)
    known = groups | op.dynamic | {attribute.name for attribute in op.attributes}
    formulas = {dim.name: dim.formula for dim in op.dims if dim.formula}
    axes = {
        (index, position): item
        for index in required
        for position, item in enumerate(op.inputs[index].shape)
        if isinstance(item, Axis)
    }

    def readiness(axis: Axis) -> int | None:
        """How safely the axis gives its unknown size, lowest first; None if it cannot yet."""
        unknown = [name for name in axis.names if name not in known]
        if len(unknown) > 1 or (unknown and (0 in axis.factors or op.dynamic.intersection(axis.names))):
            return None
        if not unknown:
            return 0
        # A formula beats reading the same size, and a plain axis beats dividing by a size that may be 0.
        return len(axis.names) + (100 if unknown[0] in formulas else 0)

    steps: list[tuple[int, int] | str] = []
    while True:
        if name := next((name for name, formula in formulas.items() if known.issuperset(formula.sizes)), None):
            del formulas[name]
            known.add(name)
            steps.append(name)
        elif ready := [(rank, place) for place, axis in axes.items() if (rank := readiness(axis)) is not None]:
            place = min(ready)[1]
            known.update(axes.pop(place).names)
            steps.append(place)
        else:
            break

    unknown = [name for name in op.sizes if name not in known and name != ELLIPSIS]
    misshapen = {tensor.name for tensor in op.tensors if set(unknown).intersection(tensor.axes)}
    # A formula that only waits for another unknown size is not the cause.
    for name in [name for name in unknown if name not in formulas] or unknown:
        report.add(
            f"the size `{name}` cannot be determined", places[name], _why_unknown(name, op, axes.values(), known)
        )
    if not any(ELLIPSIS in tensor.groups for tensor in op.inputs):
        for tensor in op.outputs:
            if ELLIPSIS in tensor.groups:
                help = f"name its axes, as in `{tensor.dtype}[N]`; a scalar is `{tensor.dtype}[]`"
                report.add(f"output `{tensor.name}` has the axes `...`, but no input does", tensor.span, help)
                misshapen.add(tensor.name)
    return ShapePlan(tuple(placing), tuple(steps)), frozenset(misshapen)


def _why_unknown(name: str, op: Op, unsolved: Iterable[Axis], known: set[str]) -> str:
    if any(dim.name == name for dim in op.dims):
        return "its formula depends on itself; put one of the sizes on a required input"
    if axis := next((axis for axis in unsolved if name in axis.names), None):
        return (
            f"at most one factor of `{axis}` may be unknown; give the others by an attribute, `dims` or another input"
        )
    if name in op.groups:
        return "a group of axes must be on a required input"
    advice = "a size must be on a required input, be an int attribute, or have a formula under `dims`"
    if op.form == "cpp":
        advice += f"; if only the body can tell, write `dims: {{{name}: dynamic}}`"
    match = nearest(name, sorted(known & set(op.sizes)))
    return f"did you mean `{match}`? Otherwise, {advice}" if match else advice


def _open_groups(tensor: Tensor, known: set[str]) -> list[Group]:
    """The groups of unknown rank that share a stretch between `@` marks, if two do."""
    stretch: list[Group] = []
    for item in tensor.shape:
        if item.at:
            stretch = []
        if isinstance(item, Group) and item.name not in known:
            stretch.append(item)
            if len(stretch) > 1:
                return stretch
    return []


def _order_placing(op: Op, required: list[int]) -> tuple[list[int], set[str]]:
    order: list[int] = []
    known: set[str] = set()
    while ready := [index for index in required if index not in order and not _open_groups(op.inputs[index], known)]:
        order.append(ready[0])
        known.update(name for name in op.inputs[ready[0]].groups if name != ELLIPSIS and name not in op.dynamic)
    for tensor in op.inputs:
        if groups := _open_groups(tensor, known):
            message = f"nothing says where `{groups[0]}` ends and `{groups[1]}` starts in `{tensor.name}`"
            raise Fault(message, tensor.span, "mark an axis with an int attribute, as in `T[*A, D@axis, *B]`")
    return order, known
