"""Restates math on 4-bit inputs as math on their bytes, for calls in which each row starts at a byte."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from opgen.lang.program import Typing
from opgen.naming import Namer
from opgen.runtime.python.math import nodes
from opgen.runtime.python.math.graph import walk, with_args
from opgen.runtime.python.math.nodes import Const, Index, Input, Math, Pointwise, Reduce, Stack
from opgen.runtime.python.model.dtypes import PACKED
from opgen.spec.model import Axis, Combination, Dim, Formula, Op, PairedOp, Tensor

_PAIR = "2"
_BYTES = {"int4": "int8", "uint4": "uint8"}


@dataclass(frozen=True)
class Paired:
    op: PairedOp
    typing: Typing
    inputs: frozenset[str]
    """Those that it reads as bytes."""
    even_size: str | None
    """What must be even in a call. None if the axis is fixed."""


def in_pairs(op: Op, typing: Typing, combination: Combination) -> Paired | None:
    """Along the last axis of the largest 4-bit input. None if the math needs that axis whole."""
    dtypes = {each.name: each.dtype_in(combination).name for each in op.inputs}
    packed = [each for each in op.inputs if dtypes[each.name] in PACKED and each.axes and not each.omittable]
    if not packed or (axis := max(packed, key=lambda each: len(each.axes)).axes[-1]) in op.groups:
        return None
    graph, fixed = walk(typing.outputs.values()), _fixed_size(op, axis)
    has_pairs = any(_PAIR in node.axes for node in graph) or any(_PAIR in each.axes for each in op.tensors)
    if (fixed or 0) % 2 or (axis != _PAIR and (has_pairs or any(_needs_whole(node, axis) for node in graph))):
        return None

    taken = {*op.sizes, *op.types, *(each.name for each in op.tensors), *(each.name for each in op.attributes)}
    pairs = Namer(taken.__contains__).fresh("pairs" if axis.isdigit() else f"{axis}_pairs")
    byte_types = {each.name: _BYTES[dtypes[each.name]] for each in packed if each.axes[-1] == axis}
    cut = _Cut(axis, () if axis == _PAIR else (pairs,), byte_types)
    own: dict[str, Any] = {
        "inputs": tuple(map(cut.tensor, op.inputs)),
        "outputs": tuple(map(cut.tensor, op.outputs)),
        "dims": op.dims if fixed is None else (*op.dims, Dim(pairs, Formula("literal", "int", value=fixed // 2))),
    }
    given = {field.name: getattr(op, field.name) for field in fields(Op)}
    labels, made = typing.labels.copy(), dict[Math, Math]()
    for node in graph:
        made[node] = cut.node(with_args(node, made.__getitem__))
        labels.inherit(node, made[node])
    outputs = {name: made[value] for name, value in typing.outputs.items()}
    float_type = typing.float_types[typing.combinations.index(combination)]
    return Paired(
        PairedOp(**given | own, given_sizes=op.sizes, pairs=pairs),
        Typing((combination,), outputs, labels, (float_type,)),
        frozenset(byte_types),
        axis if fixed is None else None,
    )


def _fixed_size(op: Op, axis: str) -> int | None:
    formula = op.size_formulas.get(axis)
    return int(axis) if axis.isdigit() else int(formula.value) if formula and formula.op == "literal" else None


def _needs_whole(node: Math, axis: str) -> bool:
    match node:
        case Reduce("argmax" | "argmin", over):
            return axis in over
        case nodes.Scan() | nodes.Part() | nodes.Argsort() | Stack():
            return node.axis == axis
        case nodes.Take():
            return axis in node.along
        case nodes.Scatter():
            return axis in (*node.over, *node.along)
        case nodes.Previous() | nodes.Step():
            return axis in node.axes or (isinstance(node, nodes.Step) and node.axis == axis)
        case nodes.Loop():
            return node.axis == axis
    return False


def _integer(function: str, left: Math, right: Math | int) -> Math:
    return Pointwise(function, (left, Const(right) if isinstance(right, int) else right), "int")


@dataclass(frozen=True)
class _Cut:
    axis: str
    outer: tuple[str, ...]
    """The axis over the pairs. There is none where the cut axis is one pair already."""
    byte_types: dict[str, str]

    def _names(self, names: tuple[str, ...], is_bytes: bool = False) -> tuple[str, ...]:
        parts = self.outer if is_bytes else (*self.outer, _PAIR)
        return tuple(part for name in names for part in (parts if name == self.axis else [name]))

    def tensor(self, tensor: Tensor) -> Tensor:
        def cut(item: Axis) -> Axis:
            names = self._names(tuple(map(str, item.factors)), tensor.name in self.byte_types)
            return replace(item, factors=tuple(int(name) if name.isdigit() else name for name in names) or (1,))

        shape = tuple(cut(item) if isinstance(item, Axis) else item for item in tensor.shape)
        return replace(tensor, dtype=self.byte_types.get(tensor.name, tensor.dtype), shape=shape)

    def node(self, node: Math) -> Math:
        match node:
            case Input(name, kind, stored) if name in self.byte_types:
                byte = Input(name, kind, self._names(stored, is_bytes=True))
                if self.byte_types[name] == "uint8":
                    low = _integer("modulo", byte, 16)
                else:
                    low = _integer("subtract", _integer("modulo", _integer("add", byte, 8), 16), 8)
                return Stack((low, _integer("floor_divide", byte, 16)))
            case Input(name, kind, stored):
                return Input(name, kind, self._names(stored))
            case Index(axis) if axis == self.axis and self.outer:
                return _integer("add", _integer("multiply", Index(self.outer[0]), 2), Index(_PAIR))
            case Reduce(how, over, value, may_be_empty):
                return Reduce(how, tuple(sorted(self._names(over))), value, may_be_empty)
        return node
