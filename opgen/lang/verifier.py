"""Checks that a math graph is one that the typing rules could have made."""

from __future__ import annotations

from collections.abc import Mapping

from opgen.lang import rules
from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.graph import assert_never, walk
from opgen.runtime.python.math.nodes import (
    Argsort,
    Cast,
    Choice,
    Const,
    Convert,
    Final,
    History,
    Index,
    Input,
    Item,
    Loop,
    Math,
    Part,
    Pointwise,
    Previous,
    Reduce,
    Scalar,
    Scan,
    Scatter,
    Stack,
    Step,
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
    if any(isinstance(node, Step | Previous) for node in Bodies().walk(outputs.values())):
        raise InvalidGraph(f"{op.name}: a loop's variable is read outside it")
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
        case Scan(axis, _, term, _, "maximum" | "minimum"):
            return axis in term.axes and rules.running(node.combine, axis, term) is node
        case Scan(axis, factor, term, initial):
            return rules.scan(axis, factor, term, initial) is node
        case Reduce(how, over, value):
            is_typed = rules.reduce(how, value, set(over)) is Reduce(how, over, value)
            return (
                bool(over)
                and value.axes.issuperset(over)
                and is_typed
                and (how in ("max", "min") or not node.may_be_empty)
            )
        case Part(value, axis, position):
            return axis in value.axes and axis.isdigit() and 0 <= position < int(axis)
        case Stack(parts):
            return len(parts) > 1 and rules.stack(parts) is node
        case Take(source, along, indices, fill):
            positions = dict(zip(along, indices, strict=False))
            return source.axes.issuperset(along) and rules.take(source, positions, fill) is node
        case Scatter(how, over, along, value, indices, fill, drops):
            positions = dict(zip(along, indices, strict=False))
            return node.sent.issuperset(over) and rules.scatter(how, value, over, positions, fill, drops) is node
        case Argsort(value, axis):
            return axis in value.axes and value.kind != "bool"
        case Item(attribute, position):
            return bool(op.attribute(attribute)) and isinstance(position, Step)
        case Step(_, axis):
            return axis in op.sizes
        case Previous():
            return True
        case Loop():
            return _is_valid_loop(node)
        case Final(loop, position) | History(loop, position):
            return isinstance(loop, Loop) and position >= 0
        case _:
            assert_never(node)


def _is_valid_loop(loop: Loop) -> bool:
    levels = [node.step.level for node in walk(loop.results) if isinstance(node, Loop)]
    carried = [*zip(loop.previous, loop.starts, strict=True), *zip(loop.previous, loop.nexts, strict=True)]
    return (
        all(level < loop.step.level for level in levels)
        and all((each.level, each.position) == (loop.step.level, at) for at, each in enumerate(loop.previous))
        and all(value.kind == each.kind and value.axes <= each.axes for each, value in carried)
        and all(loop.axis not in record.axes for record in loop.records)
    )
