"""Checks that the op which a spec names under `backward` fits it."""

from __future__ import annotations

from collections.abc import Sequence

from opgen.errors import Fault, Report, suggest
from opgen.runtime.python.model.dtypes import PACKED
from opgen.spec.model import Op, Tensor


def check_backward_ops(ops: Sequence[Op], report: Report) -> None:
    by_name = {op.name: op for op in ops}
    for op in ops:
        if op.backward is None:
            continue
        with report.collect():
            backward = _find(op, op.backward, by_name)
            _check_inputs(op, backward, report)
            _check_outputs(op, backward, report)
            _check_attributes(op, backward, report)


def _find(op: Op, name: str, by_name: dict[str, Op]) -> Op:
    if (backward := by_name.get(name)) is None or backward is op:
        others = [each for each in by_name if each != op.name]
        help = suggest(name, others, "add its spec to the project")
        raise Fault(f"`{name}` is not another op of this project", op.backward_span, help)
    for each in (op, backward):
        if each.form == "external" or not each.has_torch_form:
            reason = "its kernel is external" if each.form == "external" else _why_not_in_torch(each)
            raise Fault(f"`{each.name}` cannot run in torch, since {reason}", op.backward_span, "remove `backward`")
    return backward


def _why_not_in_torch(op: Op) -> str:
    if op.parts and not op.parts.count:
        return f"`{op.parts.name}` has no `count`"
    is_packed = any(dtype.name in PACKED for tensor in op.tensors for dtype in op.dtypes_of(tensor))
    return f"it has a tensor of {'4-bit integers' if is_packed else 'strings'}"


def _gradients_of(op: Op, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {each.gradient_name: each for each in tensors if any(dtype.kind == "float" for dtype in op.dtypes_of(each))}


def _check_inputs(op: Op, backward: Op, report: Report) -> None:
    own, gradients = {tensor.name: tensor for tensor in op.tensors}, _gradients_of(op, op.outputs)
    for tensor in backward.inputs:
        source = own.get(tensor.name) or gradients.get(tensor.name)
        if source is None:
            message = f"`{tensor.name}` is no input or output of `{op.name}`, nor the gradient of a float output"
            report.add(message, tensor.span, suggest(tensor.name, [*own, *gradients]))
        elif tensor.name in own and tensor.name in gradients:
            message = f"`{tensor.name}` is both a tensor of `{op.name}` and the gradient of one of its outputs"
            report.add(message, tensor.span, f"rename that tensor of `{op.name}`")
        else:
            _check_alike(op, source, backward, tensor, report)


def _check_outputs(op: Op, backward: Op, report: Report) -> None:
    gradients = _gradients_of(op, op.inputs)
    for tensor in backward.outputs:
        if (source := gradients.get(tensor.name)) is None:
            message = f"`{tensor.name}` is not the gradient of a float input of `{op.name}`"
            report.add(message, tensor.span, suggest(tensor.name, gradients) or "remove `backward`")
        elif source.variadic and not tensor.variadic:
            message = f"`{source.name}` of `{op.name}` is variadic, so one output cannot be its gradient"
            report.add(message, tensor.span, "make it variadic too, with a `count`")
        else:
            _check_alike(op, source, backward, tensor, report)


def _check_alike(op: Op, source: Tensor, backward: Op, tensor: Tensor, report: Report) -> None:
    if source.variadic != tensor.variadic:
        message = f"`{tensor.name}` is variadic in only one of `{op.name}` and `{backward.name}`"
        report.add(message, tensor.span, "declare it alike in both")
    elif set(wanted := op.dtype_names(source)).isdisjoint(backward.dtype_names(tensor)):
        message = f"`{tensor.name}` has no dtype in common with `{source.name}` of `{op.name}`"
        report.add(message, tensor.span, f"allow {', '.join(wanted)}")


def _check_attributes(op: Op, backward: Op, report: Report) -> None:
    for attribute in backward.attributes:
        subject = f"the attribute `{attribute.name}` of `{backward.name}`"
        if (source := op.attribute(attribute.name)) is None:
            help = suggest(attribute.name, [each.name for each in op.attributes]) or "remove it"
            report.add(f"{subject} is not one of `{op.name}`", op.backward_span, help)
        elif source.type != attribute.type:
            message = f"{subject} has the type {attribute.type}, but {source.type} in `{op.name}`"
            report.add(message, op.backward_span, "declare it alike in both")
