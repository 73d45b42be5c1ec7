"""The ops' symbolics for torch's TorchScript exporter, in traced and in scripted code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..model.op import Op
from ..shapes.rule import ShapeRule
from ..shapes.sizes import Symbol
from . import private as torch_private
from . import replacing as torch_replacing
from .arguments import attribute_values, dtype_name, flat_inputs, without_trailing_gaps
from .errors import OpError, as_op_error
from .ops import TorchOp
from .replacing import TensorType

_SETTERS = {
    "int": "i",
    "bool": "i",
    "float": "f",
    "string": "s",
    "ints": "is",
    "floats": "fs",
    "strings": "ss",
    "tensor": "t",
}


def _arguments(op: Op, schema: Any, values: Sequence[Any]) -> dict[str, Any]:
    """Tensors stay graph values, and the rest become Python's."""
    given = {}
    for argument, value in zip(schema.arguments, values, strict=False):
        try:
            if "Tensor" not in str(argument.type) or value.node().mustBeNone():
                given[argument.name] = torch_private.traced_constant(value)
            else:
                given[argument.name] = torch_private.traced_list(value) if "List" in str(argument.type) else value
        except ValueError as error:
            raise OpError(f"{op.name}: cannot export `{argument.name}`: {error}") from None
    return given


def _recorded_type(value: Any) -> TensorType | None:
    if not isinstance(value, torch.Value) or not isinstance(found := value.type(), torch.TensorType):
        return None
    dtype, sizes = found.dtype(), torch_private.symbolic_sizes(found)
    shape = None if sizes is None else [size if size >= 0 else Symbol(f"s{-size}") for size in sizes]
    return TensorType(None if dtype is None else dtype_name(dtype), shape)


def _types(g: Any) -> Callable[[Any], TensorType | None]:
    """Types as ONNX's inference has found them, and where it has not, as the tracer saw them."""

    def type_of(value: Any) -> TensorType | None:
        if (inferred := _recorded_type(value)) is None:
            return None
        traced = _recorded_type(torch_private.traced_source(g, value)) or inferred
        shape = inferred.shape
        if shape is None and traced.shape is not None:
            # The traced sizes are the example's.
            shape = [Symbol(f"{value.debugName()}[{axis}]") for axis in range(len(traced.shape))]
        if shape is not None and torch_private.is_in_loop(g.original_node):
            # What a loop carries has the sizes of its first turn.
            shape = [Symbol(f"{value.debugName()}[{axis}]") for axis in range(len(shape))]
        return TensorType(inferred.dtype or traced.dtype, shape)

    return type_of


def _node(g: Any, op: Op, inputs: list[Any], values: Mapping[str, Any]) -> Any:
    inputs, type_of = without_trailing_gaps(inputs), _types(g)
    types = [type_of(each) for each in inputs]
    with as_op_error():
        signature = op.signature_for(each.dtype if each else None for each in types)
        is_ranked = all(each.shape is not None for each in types if each)
        rule = ShapeRule(op, [each.shape if each else None for each in types], values) if is_ranked else None

    def gap() -> Any:
        return g.op("prim::Constant").setType(torch.OptionalType.ofTensor())

    results = g.op(
        f"{op.domain}::{op.name}", *(gap() if each is None else each for each in inputs), outputs=len(op.outputs)
    )
    outputs = results if isinstance(results, tuple) else (results,)
    for attribute in op.attributes:
        if (value := values[attribute.name]) is not None:
            if attribute.dtype:
                value = torch.tensor(value.tolist(), dtype=getattr(torch, attribute.dtype)).reshape(value.shape)
            torch_private.set_attribute(outputs[0].node(), attribute.name, _SETTERS[attribute.type], value)

    # Scripted code has no types for the outputs, and the exporter types constants after their neighbours.
    settled = {op.input_at(position).dtype for position, each in enumerate(types) if each and each.dtype}
    for tensor, output, original in zip(op.outputs, outputs, g.original_node.outputs(), strict=False):
        traced = _recorded_type(original) or TensorType(None, None)
        dtype = signature.dtype(tensor) if tensor.dtype in settled or len(op.dtype_names(tensor)) == 1 else traced.dtype
        # The traced sizes are the example's, so only the shape rule can say which of them are really fixed.
        shape = rule.shape_of(tensor) if rule else None
        if shape is None and traced.shape is not None:
            shape = [Symbol()] * len(traced.shape)
        sizes = None if shape is None else [size if isinstance(size, int) else None for size in shape]
        output.setType(torch_private.tensor_type(None if dtype is None else getattr(torch, dtype), sizes))
    return results


def own_symbolic(torch_op: TorchOp, previous: Any) -> Callable[..., Any]:
    def symbolic(g: Any, *values: Any) -> Any:
        op = torch_op.op
        given = list(_arguments(op, torch_private.schema_of(torch_op.overload), values).values())
        return _node(g, op, flat_inputs(op, given), attribute_values(op, given))

    return symbolic


def _match(g: Any, op: Op, schema: Any, values: Sequence[Any]) -> torch_replacing.Match:
    results = [_recorded_type(each) for each in g.original_node.outputs()]
    return torch_replacing.match(op, _arguments(op, schema, values), _types(g), results)


def replacing_symbolic(op: Op, previous: Any) -> Callable[..., Any]:
    def symbolic(g: Any, *values: Any, **hints: Any) -> Any:
        overload = torch_replacing.replaced(op)
        schema = overload and torch_private.schema_of(overload)
        # One symbolic serves all the overloads of a name, and the others are not ours.
        if not schema or not torch_private.fits(schema, values):
            if previous:
                return previous(g, *values, **hints)
            raise OpError(f"{op.name} replaces {op.replaces} only, and torch cannot export its other overloads")
        tensors = [value for each, value in zip(schema.arguments, values, strict=True) if str(each.type) == "Tensor"]
        if previous and any(map(torch_private.may_be_number, tensors)):
            return previous(g, *values, **hints)
        try:
            match = _match(g, op, schema, values)
            reason = match.doubt
        except OpError as error:
            match, reason = None, str(error)
        if reason and previous:
            torch_replacing.warn_of_fallback(op, reason)
            return previous(g, *values, **hints)
        if match is None:
            raise torch_replacing.refusal(op, reason)
        return _node(g, op, match.inputs, match.attributes)

    return symbolic
