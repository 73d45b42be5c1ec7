"""An op's math as standard ONNX nodes, for inputs of any rank and size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import helper

from ..math.form import Advance, Form, Value
from ..math.nodes import Loop, identity_of
from ..math.primitives import Primitive
from ..model.dtypes import NARROW, kind_of
from ..model.formulas import Formula
from ..model.op import Op, Signature
from ..model.tensors import ELLIPSIS, Axis, Tensor
from ..shapes.rule import ShapeRule
from .graph import OnnxGraph, Wire
from .loops import write_loop
from .nodes import cast_attributes
from .sizes import GraphSizes

OPSET = 18
_END = 2**62


class OnnxForm(Form):
    def __init__(self, op: Op, signature: Signature, inputs: Sequence[str], attributes: Mapping[str, Any]) -> None:
        """`inputs` has "" for an omitted one."""
        super().__init__(op, signature)
        self.g, self.attributes = OnnxGraph("_"), attributes
        self.inputs = {
            tensor.name: Wire(name, signature.dtype(tensor))
            for tensor, name in zip(op.inputs, inputs, strict=False)
            if name
        }
        self.math = GraphSizes(self.g)
        # Few ops take the narrow dtypes, so they are widened first.
        for name, wire in self.inputs.items():
            if wire.dtype in NARROW:
                self.inputs[name] = self.astype(wire, self.dtypes[kind_of(wire.dtype)])
        shapes = [self.g.Shape(self.inputs[each.name]) if each.name in self.inputs else None for each in op.inputs]
        self.rule = ShapeRule(op, shapes, attributes, self.math)
        self._broadcasts = sum(ELLIPSIS in tensor.axes for tensor in op.inputs if tensor.name in self.inputs) > 1

    def size(self, axis: str) -> Any:
        return self.rule.size(axis)

    def formula(self, formula: Formula) -> Any:
        return self.rule.evaluate(formula)

    def reshape(self, array: Any, sizes: Sequence[Any]) -> Any:
        return self.g.Reshape(array, self.math.join(sizes), allowzero=1)

    def _stored_shape(self, tensor: Tensor) -> list[Any]:
        return [self.rule.piece(item) for item in tensor.shape]

    @staticmethod
    def _is_plain(tensor: Tensor) -> bool:
        """Whether its stored axes are the math's."""
        return len(tensor.axes) == len(tensor.shape) and all(
            isinstance(item, Axis) and len(item.factors) == 1 for item in tensor.shape
        )

    def read(self, tensor: Tensor) -> Any:
        if tensor.name not in self.inputs:
            return None
        array = self.astype(self.inputs[tensor.name], self.dtypes[kind_of(self.signature.dtype(tensor))])
        if self._broadcasts and ELLIPSIS in tensor.axes:
            pieces, place = list(self.rule.given_pieces(self.op.inputs.index(tensor))), tensor.ellipsis_place
            pieces[place] = self.math.padded(pieces[place], self.math.rank(self.rule.groups[ELLIPSIS]))
            array = self.expand(self.reshape(array, pieces), self._stored_shape(tensor))
        return array if self._is_plain(tensor) else self.reshape(array, [self.size(axis) for axis in tensor.axes])

    def write(self, outputs: Sequence[str]) -> None:
        """Makes the named outputs, where "" is an omitted one."""
        for tensor, node, name in zip(self.op.outputs, self.build(), outputs, strict=False):
            if name:
                self.evaluate([node])
                array = self.spread(self.values[node], tensor.axes)
                array = array if self._is_plain(tensor) else self.reshape(array, self._stored_shape(tensor))
                self.finish(tensor, array, name)

    def finish(self, tensor: Tensor, array: Wire, name: str) -> None:
        """Narrows an output last, since ONNX Runtime has fewer kernels for the narrow dtypes."""
        dtype = self.signature.dtype(tensor)
        array = self.astype(array, self.dtypes[kind_of(dtype)])
        if dtype in NARROW:
            self.g.nodes.append(helper.make_node("Cast", [array.name], [name], **cast_attributes(dtype)))
        else:
            self.g.nodes.append(helper.make_node("Identity", [self.astype(array, dtype).name], [name]))

    def scalar(self, value: Any, dtype: str) -> Any:
        return self.g.cast(self.reshape(value, []), dtype) if isinstance(value, Wire) else self.g.const(value, dtype)

    def arange(self, size: Any) -> Any:
        return self.g.Range(self.g.const(0, "int64"), self.scalar(size, "int64"), 1)

    def astype(self, array: Any, dtype: str) -> Any:
        return self.g.cast(array, dtype)

    def saturate(self, array: Any, dtype: str) -> Any:
        return self.g.saturate(array, dtype)

    def rearrange(self, array: Any, order: list[int], new_axes: list[int]) -> Any:
        array = array if order == sorted(order) else self.g.Transpose(array, perm=order)
        return self.g.Unsqueeze(array, new_axes) if new_axes else array

    def expand(self, array: Any, sizes: list[Any]) -> Any:
        if not sizes:
            return array
        # ONNX Runtime's optimiser drops an Expand that only takes a size from 1 to 0. Slice refuses scalars.
        g, shape = self.g, self.math.join([1, *sizes])
        return g.Squeeze(g.Slice(g.Expand(array, shape), g.Mul(shape, 0), shape), [0])

    def call(self, primitive: Primitive, arrays: list[Any]) -> Any:
        return primitive.onnx(self.g, *arrays)

    def reduce(
        self, how: str, array: Any, positions: tuple[int, ...], names: tuple[str, ...], may_be_empty: bool
    ) -> Any:
        g, axes = self.g, list(positions)

        def count(mask: Wire) -> Wire:
            return g.ReduceSum(g.cast(mask, "float32"), axes, keepdims=0)

        is_float = kind_of(array.dtype) == "float"
        match how:
            case "any" | "all":
                return g.Greater(count(array), 0) if how == "any" else g.Equal(count(g.Not(array)), 0)
            case "mean":
                return g.Div(
                    g.ReduceSum(array, axes, keepdims=0),
                    self.scalar(self.volume(names), array.dtype),
                )
            case "sum" | "prod" if is_float:
                return g.node(f"Reduce{how.capitalize()}", array, axes, keepdims=0)
            case "argmax" | "argmin":
                # The first place that holds the best value, which may be NaN.
                best = g.Unsqueeze(self.reduce(how[3:], array, positions, names, False), axes)
                is_best = g.Or(g.Equal(array, best), g.isnan(array)) if is_float else g.Equal(array, best)
                return g.ArgMax(self._extended(g.cast(is_best, "float32"), axes[0], 0), axis=axes[0], keepdims=0)
            case "max" | "min" if is_float:
                for position in positions if may_be_empty else ():
                    array = self._extended(array, position, identity_of(how, "float").value)
                best = g.node(f"Reduce{how.capitalize()}", array, axes, keepdims=0)
                return g.Where(g.Greater(count(g.isnan(array)), 0), math.nan, best)
        for position in sorted(positions, reverse=True):
            array = self._reduce_integers(how, array, position)
        return array

    def _extended(self, array: Wire, position: int, value: float) -> Wire:
        """With one more element at the end of an axis, so that the axis is never empty."""
        g, shape = self.g, self.g.Shape(array)
        single = [g.Slice(shape, [0], [position]), 1, g.Slice(shape, [position + 1], [_END])]
        return g.Concat(array, self.expand(g.const(value, array.dtype), single), axis=position)

    def _reduce_integers(self, how: str, array: Wire, position: int) -> Wire:
        """ONNX Runtime's reductions of int64 go through doubles or saturate; these forms are exact, and wrap."""
        g, last = self.g, self.g.const(-1, "int64")
        whole = self._extended(array, position, identity_of(how, "int").value)
        if how in ("max", "min"):
            best = g.node(f"Arg{how.capitalize()}", whole, axis=position, keepdims=1)
            return g.Squeeze(g.GatherElements(whole, best, axis=position), [position])
        if how == "sum":
            return g.Gather(g.CumSum(whole, g.const(position, "int64")), last, axis=position)
        return self._loop(
            self.reshape(g.Slice(g.Shape(array), [position], [position + 1]), []),
            g.Gather(whole, last, axis=position),
            lambda inner, step, state: inner.Mul(state, inner.Gather(array, step, axis=position)),
        )[0]

    def _loop(self, steps: Wire, initial: Wire, advance: Any) -> tuple[Wire, Wire]:
        """The final state, and all the states after the initial one."""

        def one(inner: OnnxGraph, step: Wire, carried: list[Wire]) -> tuple[list[Wire], list[Wire]]:
            after = advance(inner, step, *carried)
            return [after], [after]

        [final], [states] = write_loop(self.g, steps, [initial], one)
        return final, states

    def part(self, array: Any, position: int, index: int) -> Any:
        return self.g.Gather(array, self.g.const(index, "int64"), axis=position)

    def stack(self, arrays: list[Any]) -> Any:
        return self.g.Concat(*(self.g.Unsqueeze(array, [0]) for array in arrays), axis=0)

    def take(self, source: Value, indices: dict[str, Any], fill: Any, axes: tuple[str, ...]) -> Any:
        """Reads the flattened source, with one spare element at its end for every index that is outside."""
        g = self.g
        offset, inside = g.const(0, "int64"), g.const(True, "bool")
        for axis, index in indices.items():
            size = self.scalar(self.size(axis), "int64")
            offset = g.Add(g.Mul(offset, size), index)
            inside = g.And(inside, g.And(g.GreaterOrEqual(index, 0), g.Less(index, size)))
        flat = self.reshape(source.array, [self.volume(source.axes)])
        taken = g.Gather(g.Concat(flat, g.const([0], flat.dtype), axis=0), g.Where(inside, offset, -1), axis=0)
        return taken if fill is None else g.where(inside, taken, fill)

    def scan(self, factor: Any, term: Any, initial: Any, size: Any) -> Any:
        g = self.g
        if factor is None:
            return g.Add(g.CumSum(term, g.const(0, "int64")), initial)

        def advance(inner: OnnxGraph, step: Wire, state: Wire) -> Wire:
            return inner.Add(inner.Mul(inner.Gather(factor, step, axis=0), state), inner.Gather(term, step, axis=0))

        # A loop of no steps cannot know the shape of its states.
        return g.Reshape(self._loop(self.scalar(size, "int64"), initial, advance)[1], g.Shape(term), allowzero=1)

    def running(self, combine: str, array: Any, size: Any) -> Any:
        g, start = self.g, identity_of(combine[:3], "float" if kind_of(array.dtype) == "float" else "int").value
        first = g.Gather(self._extended(array, 0, start), g.const(0, "int64"), axis=0)

        def advance(inner: OnnxGraph, step: Wire, state: Wire) -> Wire:
            best: Wire = getattr(inner, combine)(state, inner.Gather(array, step, axis=0))
            return best

        return g.Reshape(self._loop(self.scalar(size, "int64"), first, advance)[1], g.Shape(array), allowzero=1)

    def argsort(self, array: Any, position: int, size: Any) -> Any:
        g = self.g

        def order_of(keys: Wire) -> Wire:
            # TopK keeps equal keys in order. It fails on an array with no elements.
            shape = g.Shape(keys)
            some = g.Pad(keys, g.Concat(g.Mul(shape, 0), g.cast(g.Equal(shape, 0), "int64"), axis=0))
            count = g.Max(self.math.wire(size), [1])
            order = Wire(f"{g.prefix}{len(g.nodes)}order", "int64")
            outputs = [f"{order.name}_values", order.name]
            g.nodes.append(helper.make_node("TopK", [some.name, count.name], outputs, axis=position, largest=0))
            return g.Slice(order, g.Mul(shape, 0), shape)

        if kind_of(array.dtype) != "float":
            return order_of(array)
        # TopK has no place for NaN. A second sort moves those from among the infinities to the end.
        is_nan = g.isnan(array)
        order = order_of(g.Where(is_nan, math.inf, array))
        last = order_of(g.GatherElements(g.cast(is_nan, "int64"), order, axis=position))
        return g.GatherElements(order, last, axis=position)

    def scatter(self, how: str, value: Any, places: Any, count: Any) -> Any:
        g, is_float = self.g, kind_of(value.dtype) == "float"

        def merged(how: str, row: Wire) -> Wire:
            start = g.const(identity_of(how, "float" if is_float else "int").value, row.dtype)
            whole = self.expand(start, [self.math.plus(count, 1)])
            return g.ScatterElements(whole, places, row, axis=0, reduction="add" if how == "sum" else how)

        if how == "sum" or not is_float:
            return merged(how, value)
        return g.Where(g.Greater(merged("sum", g.cast(g.isnan(value), value.dtype)), 0), math.nan, merged(how, value))

    def volume(self, axes: Iterable[str]) -> Any:
        return self.math.product([self.size(axis) for axis in sorted(axes)])

    def first_of(self, array: Any, count: Any) -> Any:
        return self.g.Slice(array, [0], self.math.wire(count))

    def check_inside(self, indices: dict[str, Any]) -> None:
        """A graph cannot refuse a call."""

    def item(self, attribute: str, position: Any, dtype: str) -> Any:
        items = self.attributes[attribute]
        return self.g.Gather(self.g.const([*items, 0], dtype), self.g.minimum(position, len(items)), axis=0)

    def repeat(self, loop: Loop, starts: list[Any], advance: Advance) -> tuple[list[Any], list[Any]]:
        outer, steps = self.g, self.size(loop.axis)

        def within(inner: OnnxGraph, step: Wire, carried: list[Wire]) -> tuple[list[Wire], list[Wire]]:
            self.g = self.math.g = inner
            results = advance(step, carried)
            self.g = self.math.g = outer
            return results

        finals, histories = write_loop(outer, self.scalar(steps, "int64"), starts, within)
        shapes = ([steps, *map(self.size, self.union(record.axes))] for record in loop.records)
        return finals, list(map(self.reshape, histories, shapes))
