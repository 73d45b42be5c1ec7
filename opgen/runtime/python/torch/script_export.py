"""The ops' symbolics for torch's TorchScript exporter, in traced and in scripted code."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import torch

from ..model.dtypes import ONNX_CODES, kind_of
from ..model.op import Op
from ..shapes.rule import ShapeRule
from ..shapes.sizes import Symbol
from . import private as torch_private
from . import replacing as torch_replacing
from .arguments import attribute_values, dtype_name, flat_inputs, torch_dtype, without_trailing_gaps
from .binding import Computed, Numbers, TensorType, arguments_of_inputs
from .errors import OpError, as_op_error
from .ops import TorchOp

_SETTERS = {
    "int": "i",
    "bool": "i",
    "dtype": "i",
    "float": "f",
    "string": "s",
    "ints": "is",
    "floats": "fs",
    "strings": "ss",
    "tensor": "t",
}


def _arguments(op: Op, schema: Any, values: Sequence[Any], numbers: Container[str] = ()) -> dict[str, Any]:
    """Tensors stay graph values, and the rest become Python's. Only the arguments in `numbers` may be computed."""
    given = {}
    for argument, value in zip(schema.arguments, values, strict=False):
        try:
            if argument.name in numbers:
                given[argument.name] = _number(value, "List" in str(argument.type))
            elif "Tensor" not in str(argument.type) or value.node().mustBeNone():
                constant = torch_private.traced_constant(value)
                is_dtype = constant is not None and torch_private.is_dtype_argument(argument)
                given[argument.name] = torch_private.traced_dtype(constant) if is_dtype else constant
            else:
                given[argument.name] = torch_private.traced_list(value) if "List" in str(argument.type) else value
        except ValueError as error:
            raise OpError(f"{op.name}: cannot export `{argument.name}`: {error}") from None
    return given


def _number(value: Any, is_list: bool) -> Any:
    with contextlib.suppress(ValueError):
        return torch_private.traced_constant(value)
    with contextlib.suppress(ValueError):
        return [_number(item, is_list=False) for item in torch_private.traced_list(value)]
    found = _recorded_type(value)
    return Computed(value, kind_of(found.dtype) if found and found.dtype else "int", is_list)


def _input(g: Any, given: Any) -> Any:
    if not isinstance(given, Numbers):
        return given

    def constant(numbers: Any, dtype: str) -> Any:
        return g.op("Constant", value_t=torch.tensor(numbers, dtype=torch_dtype(dtype)))

    def piece(item: Any) -> Any:
        if not isinstance(item, Computed):
            return constant([item], given.dtype)
        return g.op("Reshape", g.op("Cast", item.value, to_i=ONNX_CODES[given.dtype]), constant([-1], "int64"))

    if not any(isinstance(item, Computed) for item in given.items):
        return constant(given.items if given.is_list else given.items[0], given.dtype)
    joined = g.op("Concat", *map(piece, given.items), axis_i=0)
    made = joined if given.is_list else g.op("Reshape", joined, constant([], "int64"))
    sizes = [size if isinstance(size, int) else None for size in given.type.shape or []]
    return made.setType(torch_private.tensor_type(torch_dtype(given.dtype), sizes))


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
        signature = op.signature_for((each.dtype if each else None for each in types), values)
        is_ranked = all(each.shape is not None for each in types if each)
        rule = ShapeRule(op, [each.shape if each else None for each in types], values) if is_ranked else None
        count = len(op.outputs) - 1 + _count(g, op, rule) if op.parts else len(op.outputs)

    def gap() -> Any:
        return g.op("prim::Constant").setType(torch.OptionalType.ofTensor())

    results = g.op(f"{op.domain}::{op.name}", *(gap() if each is None else each for each in inputs), outputs=count)
    outputs = results if isinstance(results, tuple) else (results,)
    for attribute in op.attributes:
        if (value := values[attribute.name]) is not None:
            if attribute.of:
                value = ONNX_CODES[value]
            if attribute.dtype:
                value = torch.tensor(value.tolist(), dtype=torch_dtype(attribute.dtype)).reshape(value.shape)
            torch_private.set_attribute(outputs[0].node(), attribute.name, _SETTERS[attribute.type], value)

    # Scripted code has no types for the outputs, and the exporter types constants after their neighbours.
    settled = {op.input_at(position).dtype for position, each in enumerate(types) if each and each.dtype}
    settled.update(op.choosers)
    originals = dict(enumerate(g.original_node.outputs()))
    for position, output in enumerate(outputs):
        tensor = op.output_at(position)
        traced = _recorded_type(originals.get(position)) or TensorType(None, None)
        dtype = signature.dtype(tensor) if tensor.dtype in settled or len(op.dtype_names(tensor)) == 1 else traced.dtype
        # The traced sizes are the example's, so only the shape rule can say which of them are really fixed.
        shape = rule.shape_of(tensor) if rule else None
        if shape is None and traced.shape is not None:
            shape = [Symbol()] * len(traced.shape)
        sizes = None if shape is None else [size if isinstance(size, int) else None for size in shape]
        output.setType(torch_private.tensor_type(None if dtype is None else torch_dtype(dtype), sizes))
    if not op.parts or torch_private.is_unpacked(g.original_node):
        return results
    parts = g.op("prim::ListConstruct", *outputs[len(op.outputs) - 1 :])
    return (*outputs[: len(op.outputs) - 1], parts) if len(op.outputs) > 1 else parts


def _count(g: Any, op: Op, rule: ShapeRule | None) -> int:
    """Of the tensors of a variadic output."""
    assert op.parts
    count = rule.count() if rule else None
    if not isinstance(count, int) and (count := torch_private.unpacked_count(g.original_node)) is None:
        raise OpError(f"{op.name}: the exporter cannot tell how many tensors output '{op.parts.name}' has")
    return int(count)


def own_symbolic(torch_op: TorchOp, previous: Any) -> Callable[..., Any]:
    def symbolic(g: Any, *values: Any) -> Any:
        op = torch_op.op
        given = list(_arguments(op, torch_private.schema_of(torch_op.overload), values).values())
        return _node(g, op, flat_inputs(op, given), attribute_values(op, given))

    return symbolic


def _match(g: Any, op: Op, overload: Any, values: Sequence[Any]) -> torch_replacing.Match:
    schema, inputs = torch_private.schema_of(overload), arguments_of_inputs(op, overload)
    numbers = [
        each.name
        for each, value in zip(schema.arguments, values, strict=True)
        if each.name in inputs and ("Tensor" not in str(each.type) or _is_scalar(op, inputs[each.name], value))
    ]
    results = [_recorded_type(each) for each in g.original_node.outputs()]
    is_list = op.parts and not torch_private.is_unpacked(g.original_node)
    if is_list and (count := torch_private.unpacked_count(g.original_node)):
        results = [*results[:-1], *[TensorType(None, None)] * count]
    return torch_replacing.match(op, overload, _arguments(op, schema, values, numbers), _types(g), results)


def _is_scalar(op: Op, position: int, value: Any) -> bool:
    return not op.inputs[position].shape and torch_private.may_be_number(value)


def _may_be_called(op: Op, overload: Any, values: Sequence[Any], has_another_way: bool) -> bool:
    """The node no longer knows its overload, and the exporter has made a tensor of each number."""
    if not overload or not torch_private.fits(schema := torch_private.schema_of(overload), values):
        return False
    inputs = arguments_of_inputs(op, overload)
    for argument, value in zip(schema.arguments, values, strict=True):
        if str(argument.type) == "Tensor" and has_another_way and torch_private.may_be_number(value):
            if argument.name not in inputs or not _is_scalar(op, inputs[argument.name], value):
                return False
        elif "number" in str(argument.type) and (found := _recorded_type(value)) and found.shape:
            return False
    return True


def _has_number_for_tensor(overload: Any, values: Sequence[Any]) -> bool:
    pairs = zip(torch_private.schema_of(overload).arguments, values, strict=True)
    return any(str(argument.type) == "Tensor" and torch_private.may_be_number(value) for argument, value in pairs)


def replacing_symbolic(op: Op, name: str, previous: Any) -> Callable[..., Any]:
    """One symbolic serves all the overloads of a name, of which some may not be ours."""

    def symbolic(g: Any, *values: Any, **hints: Any) -> Any:
        overloads = {each: torch_replacing.replaced(op, each) for each in op.replaces if each.split(".")[0] == name}
        targets = [each for each in overloads if _may_be_called(op, overloads[each], values, bool(previous))]
        if not targets:
            if previous:
                return previous(g, *values, **hints)
            listed = " and ".join(overloads)
            raise OpError(f"{op.name} replaces {listed} only, and torch cannot export its other overloads")
        # A number is most likely a Scalar, and anything else a tensor.
        target = min(targets, key=lambda each: (_has_number_for_tensor(overloads[each], values), "Scalar" in each))
        try:
            match = _match(g, op, overloads[target], values)
            reason = match.doubt
        except OpError as error:
            match, reason = None, str(error)
        if reason and previous:
            torch_replacing.warn_of_fallback(op, target, reason)
            return previous(g, *values, **hints)
        if match is None:
            raise torch_replacing.refusal(op, target, reason)
        return _node(g, op, [_input(g, each) for each in match.inputs], match.attributes)

    return symbolic
