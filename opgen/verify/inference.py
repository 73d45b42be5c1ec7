"""Holds the shapes that onnx and ONNX Runtime infer for a node against those of its real outputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import onnx
import onnxruntime

from opgen.spec.model import Axis, Op, Tensor
from opgen.verify.subject import Case, Subject

_INFERS_WITH_OPTIONAL_INPUTS = (1, 24)
_REFUSES_UNLISTED_OUTPUTS = (1, 32)


def inference_problems(subject: Subject, case: Case, got: list[Any]) -> Iterator[tuple[str, str | None]]:
    """For each source and output: the source's name, and what is wrong, if anything."""
    op, model = subject.op, subject.model(case, with_shapes=True)
    # It gives [] for a scalar and for an unknown rank alike.
    by_runtime = [output.shape or None for output in subject.session(model).get_outputs()]
    subject.package.register_schemas()
    by_onnx = map(_sizes, onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.output)
    for tensor, result, ours, theirs in zip(subject.produced(case), got, by_onnx, by_runtime, strict=True):
        yield "onnx", _problem(op, tensor, ours, result.shape)
        if theirs is not None or (result.ndim and _runtime_can_infer(subject, case, tensor)):
            yield "ONNX Runtime", _problem(op, tensor, theirs, result.shape)


def _sizes(value: onnx.ValueInfoProto) -> list[int | None] | None:
    if not value.type.tensor_type.HasField("shape"):
        return None
    return [dim.dim_value if dim.HasField("dim_value") else None for dim in value.type.tensor_type.shape.dim]


def _runtime_can_infer(subject: Subject, case: Case, output: Tensor) -> bool:
    """The known gaps in what the runtime tells a custom op's shape function."""
    version = tuple(int(part) for part in onnxruntime.__version__.split(".")[:2])
    if version < _INFERS_WITH_OPTIONAL_INPUTS and any(tensor.omittable for tensor in subject.op.inputs):
        return False
    if version < _REFUSES_UNLISTED_OUTPUTS and (output.variadic or subject.op.choosers):
        return False
    # It cannot tell a scalar from an input whose rank is unknown.
    has_open_rank = any(
        array is not None and array.ndim == 0 and subject.op.input_at(position).groups
        for position, array in enumerate(case.inputs)
    )
    # Nor does it say whether the node has an optional output.
    return not (has_open_rank or output.optional)


def _problem(op: Op, tensor: Tensor, inferred: list[Any] | None, real: tuple[int, ...]) -> str | None:
    """With every input's shape given, only what the spec calls `dynamic` may stay unknown."""
    if inferred is None:
        has_dynamic_rank = op.dynamic.intersection(tensor.groups)
        return None if has_dynamic_rank else f"no shape is inferred for `{tensor.name}`, which is {list(real)}"
    dynamic_axes = sum(isinstance(item, Axis) and not op.dynamic.isdisjoint(item.names) for item in tensor.shape)
    known = {axis: size for axis, size in enumerate(inferred) if isinstance(size, int)}
    fits = (
        len(inferred) == len(real)
        and all(real[axis] == size for axis, size in known.items())
        and len(real) - len(known) <= dynamic_axes
    )
    return None if fits else f"`{tensor.name}` is inferred as {inferred}, but is {list(real)}"
