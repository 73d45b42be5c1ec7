"""Checks that a math graph is one that the typing rules could have made."""

from __future__ import annotations

from collections.abc import Mapping

from opgen.lang import rules
from opgen.runtime.python.math.graph import assert_never, walk
from opgen.runtime.python.math.nodes import (
    Cast,
    Choice,
    Const,
    Convert,
    Index,
    Input,
    Math,
    Part,
    Pointwise,
    Reduce,
    Scalar,
    Scan,
    Stack,
    Take,
)
from opgen.runtime.python.math.primitives import PRIMITIVES
from opgen.spec.dtypes import DTYPES
from opgen.spec.model import Op


class InvalidGraph(Exception):
    """A fault of opgen's own, and never of a spec."""


def verify(op: Op, outputs: Mapping[str, Math]) -> None:
    for node in walk(outputs.values()):
        try:
            is_valid = node.kind in rules.KIND_NAMES and _is_valid(op, node)
        except rules.Violation as violation:
            raise InvalidGraph(f"{op.name}: {violation.message}") from None
        if not is_valid:
            raise InvalidGraph(f"{op.name}: a `{type(node).__name__}` has the wrong operands")
    for name, value in outputs.items():
        if not value.axes.issubset(op.tensor(name).axes):
            raise InvalidGraph(f"{op.name}: the value of `{name}` has an axis that the output lacks")


def _is_valid(op: Op, node: Math) -> bool:
    match node:
        case Input(name, _, stored):
            return any((tensor.name, tensor.axes) == (name, stored) for tensor in op.inputs)
        case Const(value):
            return node.kind != "int" or -(2**63) <= value < 2**63
        case Scalar(formula):
            return set(formula.sizes) <= set(op.sizes) and all(map(op.attribute, formula.attributes))
        case Index(axis):
            return axis.isdigit() or axis in op.sizes
        case Pointwise(function, operands):
            primitive = PRIMITIVES.get(function)
            return bool(primitive and len(operands) == primitive.arity and rules.pointwise(primitive, operands) is node)
        case Convert(value, kind):
            return (value.kind, kind) in (("bool", "int"), ("bool", "float"), ("int", "float"))
        case Cast(_, dtype):
            return dtype in op.types or dtype in DTYPES
        case Choice(test, then, otherwise):
            return isinstance(test, Scalar | Const) and test.kind == "bool" and then.kind == otherwise.kind
        case Scan(axis, factor, term, initial):
            return rules.scan(axis, factor, term, initial) is node
        case Reduce(how, over, value):
            return bool(over) and value.axes.issuperset(over) and rules.reduce(how, value, set(over)) is node
        case Part(value, axis, position):
            return axis in value.axes and axis.isdigit() and 0 <= position < int(axis)
        case Stack(parts):
            return len(parts) > 1 and rules.stack(parts) is node
        case Take(source, along, indices, fill):
            positions = dict(zip(along, indices, strict=False))
            return source.axes.issuperset(along) and rules.take(source, positions, fill) is node
        case _:
            assert_never(node)
