"""Compares what two versions of an op compute and demand, apart from how they are written."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator

from opgen.compatibility.changes import Change
from opgen.compatibility.signatures import chosen_by_node
from opgen.lang.program import Program
from opgen.runtime.python.math import nodes
from opgen.runtime.python.math.graph import assert_never, walk
from opgen.spec.model import ELLIPSIS, Axis, Combination, Formula, Op

Names = dict[str, str]

_COMMUTATIVE = frozenset("add multiply minimum maximum equal not_equal both either + * == != and or".split())
_COMMUTATIVE |= {"bit_and", "bit_or", "bit_xor"}
_CPP_TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)|R"(?P<mark>[^(\s]*)\(.*?\)(?P=mark)"|"(\\.|[^"\\])*"|'(\\.|[^'\\])'"""
    r"|[\w.]+|\+\+|--|&&|\|\||\S",
    re.DOTALL,
)


def names_by_position(op: Op) -> Names:
    """For each size, a name that says only where it first appears. An attribute keeps its own, as nodes use it."""
    sizes = [name for name in op.sizes if not op.attribute(name)]
    return {name: f"#{position}" for position, name in enumerate(sizes)}


def formula_key(formula: Formula, names: Names) -> str:
    args = [formula_key(arg, names) for arg in formula.args]
    if formula.op in (">", ">="):
        return repr((formula.op.replace(">", "<"), None, args[::-1]))
    value = names.get(formula.value, formula.value) if formula.op == "size" else formula.value
    return repr((formula.op, value, sorted(args) if formula.op in _COMMUTATIVE else args))


def shape_rule_key(op: Op, other: Op) -> Hashable:
    """Equal for two versions whose common tensors obey the same rule, whatever their sizes are called."""
    names = {**names_by_position(op), ELLIPSIS: ELLIPSIS}
    tensors = (*op.inputs[: len(other.inputs)], *op.outputs[: len(other.outputs)])
    shapes = tuple(
        tuple(
            (tuple(names.get(str(each), each) for each in item.factors), item.at)
            if isinstance(item, Axis)
            else (names.get(item.name, item.name), item.at)
            for item in tensor.shape
        )
        for tensor in tensors
    )
    dims = frozenset((names[dim.name], dim.formula and formula_key(dim.formula, names)) for dim in op.dims)
    broadcasts = op.form != "cpp" and sum(ELLIPSIS in tensor.groups for tensor in op.inputs[: len(other.inputs)]) > 1
    return shapes, dims, frozenset(formula_key(each, names) for each in op.requires), broadcasts


def _output_keys(program: Program, types: Combination, names: Names, numbers: dict[Hashable, int]) -> list[Hashable]:
    """Equal subgraphs get one number from `numbers`, so that a deep graph costs no more than its size."""
    op, outputs = program.op, program.typing_of(types).outputs
    inputs = {tensor.name: position for position, tensor in enumerate(op.inputs)}

    def axis(name: str) -> str:
        return names.get(name, name)

    def detail(node: nodes.Math, args: list[int]) -> Hashable:
        match node:
            case nodes.Input(name, _, stored):
                return inputs[name], tuple(map(axis, stored))
            case nodes.Const(value):
                return repr(value)
            case nodes.Scalar(formula):
                return formula_key(formula, names)
            case nodes.Pointwise(function):
                return function, tuple(sorted(args) if function in _COMMUTATIVE else args)
            case nodes.Cast(_, dtype):
                return types[dtype].name if dtype in types else dtype, *args
            case nodes.Index() | nodes.Argsort():
                return axis(node.axis), *args
            case nodes.Scan():
                return axis(node.axis), node.combine, *args
            case nodes.Scatter(how, over, along):
                positions = frozenset(zip(map(axis, along), args[1:], strict=False))
                return how, frozenset(map(axis, over)), node.drops, positions, args[0], *args[1 + len(along) :]
            case nodes.Item(attribute):
                return attribute, *args
            case nodes.Step(level):
                return level, axis(node.axis)
            case nodes.Previous(level, position):
                return level, position, frozenset(map(axis, node.over))
            case nodes.Loop():
                return len(node.previous), *args
            case nodes.Final() | nodes.History():
                return node.position, *args
            case nodes.Part():
                return axis(node.axis), node.position, *args
            case nodes.Reduce(how, over):
                return how, frozenset(map(axis, over)), node.may_be_empty, *args
            case nodes.Take(_, along):
                return frozenset(zip(map(axis, along), args[1:], strict=False)), args[0], *args[1 + len(along) :]
            case nodes.Convert() | nodes.Choice() | nodes.Stack():
                return tuple(args)
            case _:
                assert_never(node)

    keys: dict[nodes.Math, int] = {}
    for node in walk(outputs.values()):
        key = type(node), node.kind, detail(node, [keys[arg] for arg in node.args])
        keys[node] = numbers.setdefault(key, len(numbers))
    return [(keys[outputs[tensor.name]], tuple(map(axis, tensor.axes))) for tensor in op.outputs]


def _math_changes(old: Program, new: Program) -> Iterator[Change]:
    def by_dtypes(op: Op, other: Op) -> dict[tuple[str, ...], Combination]:
        return {key: types for types in op.combinations if (key := chosen_by_node(op, other, types)) is not None}

    before, after = by_dtypes(old.op, new.op), by_dtypes(new.op, old.op)
    pairs = [(types, after[dtypes]) for dtypes, types in before.items() if dtypes in after]

    def changed_outputs(old_names: Names, new_names: Names) -> set[str]:
        numbers: dict[Hashable, int] = {}
        changed = set()
        for was, now in pairs:
            keys = _output_keys(old, was, old_names, numbers), _output_keys(new, now, new_names, numbers)
            changed |= {tensor.name for tensor, a, b in zip(new.op.outputs, *keys, strict=False) if a != b}
        return changed

    # An axis may have been renamed, or have kept its name while others came.
    changed = changed_outputs({}, {}) & changed_outputs(names_by_position(old.op), names_by_position(new.op))
    if changed:
        listed = ", ".join(f"`{tensor.name}`" for tensor in new.op.outputs if tensor.name in changed)
        yield Change("warning", f"the math of {listed} changed, so results may differ")
    elif precisions := {
        (old.float_type(a), new.float_type(b)) for a, b in pairs if old.float_type(a) != new.float_type(b)
    }:
        yield Change("warning", "the math was done in {} and is now done in {}".format(*min(precisions)))


def _cpp_tokens(op: Op) -> list[str]:
    texts = [*(header.text for header in op.headers), *(body.value for body in (op.prepare, op.body, op.cuda) if body)]
    return [token[0] for text in texts for token in _CPP_TOKEN.finditer(text) if not token["comment"]]


def body_changes(old: Program, new: Program) -> Iterator[Change]:
    match old.op.form, new.op.form:
        case "compute", "compute":
            yield from _math_changes(old, new)
        case "cpp", "cpp" if _cpp_tokens(old.op) != _cpp_tokens(new.op):
            yield Change("warning", "the math changed: its C++ body or a header differs, so results may differ")
        case "compute" | "cpp", "external":
            yield Change("breaking", "it is now `external`, so the library no longer has its kernel")
        case "external", "compute" | "cpp":
            yield Change("warning", "the library now has a kernel for it, whose math replaces any other's")
        case "compute", "cpp":
            yield Change("warning", "its math is now a C++ body: results may differ, with no gradient or portable form")
        case "cpp", "compute":
            yield Change("warning", "its C++ body is now math, so results may differ")
