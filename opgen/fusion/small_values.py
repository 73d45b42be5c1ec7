"""Computes the small tensors that exporters build shapes from. Their items may be sizes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from opgen.fusion.graph import Node
from opgen.fusion.rules.base import Facts, Unsayable, need
from opgen.fusion.sizes import Least, Most, Quotient, Size, as_size, is_static, volume
from opgen.runtime.python.model.dtypes import numpy_dtype

MOST_ITEMS = 64
# How many of the inputs are only moved.
_MOVES = dict.fromkeys("Identity Gather Slice Split Unsqueeze Squeeze Reshape Flatten Transpose Expand Tile".split(), 1)
_MOVES |= {"Concat": MOST_ITEMS}


def _decided(test: Callable[[int, int], bool]) -> Callable[[Size, Size], bool]:
    def decide(a: Size, b: Size) -> bool:
        difference = as_size(a - b)
        possible = [-1] * (not difference.is_nonnegative) + [1] * (not difference.is_nonpositive)
        answers = {test(sign, 0) for sign in possible + [0] * (not difference.is_nonzero)}
        need(len(answers) == 1)
        return answers.pop()

    return decide


def _quotient(a: Size, b: Size) -> Size:
    """Rounding down and rounding towards zero must agree."""
    need(a.is_nonnegative and b.is_nonnegative and b != 0)
    return Quotient(a, b)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": _quotient,
    "Mod": lambda a, b: a - _quotient(a, b) * b,
    "Abs": lambda a: Most(a, as_size(-a)),
    "Min": lambda *sizes: functools.reduce(Least, sizes),
    "Max": lambda *sizes: functools.reduce(Most, sizes),
    "Where": lambda test, a, b: a if test else b,
    "Cast": lambda a: a,
    "Equal": _decided(operator.eq),
    "Less": _decided(operator.lt),
    "LessOrEqual": _decided(operator.le),
    "Greater": _decided(operator.gt),
    "GreaterOrEqual": _decided(operator.ge),
}


def values_of(node: Node, opset: int, inputs: Sequence[Facts | None], dtypes: Sequence[str]) -> list[Any] | None:
    """One for each output, if they are known for every feed."""
    try:
        found = _computed(node, opset, inputs, dtypes[0])
        return [_settled(np.asarray(value), dtype) for value, dtype in zip(found, dtypes, strict=True)]
    except Unsayable:
        return None


def _settled(value: Any, dtype: str) -> Any:
    """Numbers, if no item is a dynamic size."""
    if value.dtype == object:
        value = _each(as_size, value)
        if not all(map(is_static, value.flat)):
            need(dtype in ("int32", "int64"))
            return value
    return value.astype(numpy_dtype(dtype))


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _computed(node: Node, opset: int, inputs: Sequence[Facts | None], dtype: str) -> Sequence[Any]:
    first = next(iter(inputs), None) or Facts()
    if node.op in ("Shape", "Size"):
        need(first.shape is not None)
        shape = (first.shape or ())[node.attributes.get("start") : node.attributes.get("end")]
        return [np.array(shape if node.op == "Shape" else volume(shape), object)]
    if node.op == "CastLike":
        need(first.value is not None)
        return [first.value]
    need(all(each is None or each.value is not None for each in inputs))
    values: list[Any] = [each and each.value for each in inputs]
    symbolic = [at for at, each in enumerate(values) if each is not None and each.dtype == object]
    if not symbolic:
        return _evaluated(node, opset, values)
    if node.op in _ARITHMETIC:
        return [_each(_ARITHMETIC[node.op], *(_each(as_size, each) for each in values))]
    if node.op == "ReduceProd" and first.value.ndim == 1 and not node.attributes.get("noop_with_empty_axes"):
        return [np.full([1] * node.attributes.get("keepdims", 1), volume(first.value), object)]
    need((moved := _MOVES.get(node.op, 0)) > max(symbolic))
    # The op moves each item's number in its place.
    items: list[Any] = []
    for at, each in enumerate(values[:moved]):
        values[at] = np.arange(len(items), len(items) + each.size).reshape(each.shape)
        items += list(each.flat)
    return [np.array(items, object)[np.asarray(numbers, np.int64)] for numbers in _evaluated(node, opset, values)]


def _evaluated(node: Node, opset: int, values: list[Any]) -> list[Any]:
    if node.op == "Constant" and "value" in node.attributes:
        need(not (tensor := node.attributes["value"]).external_data)
        return [onnx.numpy_helper.to_array(tensor)]
    names = ["" if value is None else f"x{at}" for at, value in enumerate(values)]
    nameless = helper.make_node(node.op, names, [f"y{at}" for at in range(len(node.outputs))])
    nameless.attribute.extend(node.proto.attribute)
    try:
        with np.errstate(all="ignore"):
            feed = {name: value for name, value in zip(names, values, strict=True) if name}
            return list(_evaluator(nameless.SerializeToString(), opset).run(None, feed))
    except Exception:
        # onnx's own implementations fail in many ways, and the value is then only unknown.
        raise Unsayable from None


@functools.lru_cache(1024)
def _evaluator(node: bytes, opset: int) -> Any:
    """Given a bare node, it would take the newest opset."""
    proto = onnx.NodeProto.FromString(node)
    inputs, outputs = ([onnx.ValueInfoProto(name=it) for it in names if it] for names in (proto.input, proto.output))
    return ReferenceEvaluator(helper.make_graph([proto], "one", inputs, outputs), opsets={"": opset})
