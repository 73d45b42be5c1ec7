"""Checks the assignments of a `compute` text, once for each mix of kinds that its type variables take."""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import dataclass, replace

from opgen.errors import OpgenError, Report, nearest
from opgen.lang.expressions import Expressions
from opgen.lang.functions import Functions, with_function
from opgen.lang.labels import Labels
from opgen.lang.rules import KIND_NAMES
from opgen.lang.sure_faults import sure_fault
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Math
from opgen.runtime.python.model import op as op_model
from opgen.spec import limits
from opgen.spec.model import Combination, Op, Tensor
from opgen.spec.names import RESERVED, code_name
from opgen.spec.syntax import AlreadyReported, Code


@dataclass(frozen=True)
class Typing:
    """The math, for the type combinations whose variables have the same kinds."""

    combinations: tuple[Combination, ...]
    outputs: dict[str, Math]
    labels: Labels
    float_types: tuple[str, ...] = ()
    """What each of the combinations computes with."""


@dataclass(frozen=True)
class Program:
    """An op with its math. An op that has none has no typings."""

    op: Op
    typings: tuple[Typing, ...] = ()
    casts: frozenset[str] = frozenset()

    def float_type(self, combination: Combination) -> str:
        """The one float type that the kernel for this combination computes with."""
        dtypes = {*self.casts, *(tensor.dtype_in(combination).name for tensor in self.op.tensors)}
        return "float64" if "float64" in dtypes else "float32"

    def typing_of(self, combination: Combination) -> Typing:
        return next(typing for typing in self.typings if combination in typing.combinations)


def check_program(op: Op, functions: Functions, report: Report) -> Program:
    """The result is whole only if `report` stays empty."""
    if op.form != "compute" or op.body is None:
        return Program(op)
    code = Code(op.body, "`compute`", limits.EXPRESSION_DEPTH)
    by_kinds: dict[tuple[str, ...], list[Combination]] = {}
    for combination in op.combinations if op.within_limits else []:
        by_kinds.setdefault(tuple(dtype.kind for dtype in combination.values()), []).append(combination)
    typings, casts = [], set()
    attribute_axes: dict[str, None] = {}
    for combinations in by_kinds.values():
        faults_before = len(report.faults)
        has_float_powers = _fits_float_powers(op, code, combinations[0], functions)
        scope = Expressions(op, code, combinations[0], functions, has_float_powers)
        outputs = _Assignments(scope, report).run()
        if len(report.faults) > faults_before:
            break
        for node in walk(outputs.values()):
            if node in scope.places and (fault := sure_fault(node)):
                report.warn(f"{fault[0]}, so every call that needs it fails", code.span(scope.places[node]), fault[1])
        typings.append(Typing(tuple(combinations), outputs, scope.labels))
        casts |= scope.casts
        attribute_axes |= scope.attribute_axes
    program = Program(replace(op, body_sizes=tuple(attribute_axes)), casts=frozenset(casts))
    typings = [replace(each, float_types=tuple(map(program.float_type, each.combinations))) for each in typings]
    if len(typings) < len(by_kinds) or report.faults:
        return replace(program, typings=tuple(typings))
    graphs = [(typing, _Outputs.of(typing)) for typing in typings]
    math = [
        op_model.Math(program.float_type(combination), graph)
        for combination in op.combinations
        for typing, graph in graphs
        if combination in typing.combinations
    ]
    return replace(program, op=replace(program.op, math=tuple(math)), typings=tuple(typings))


@dataclass(frozen=True)
class _Outputs:
    nodes: list[Math]
    """Operands first, so that sending a deep graph to another process does not recurse."""
    values: list[Math]

    @staticmethod
    def of(typing: Typing) -> _Outputs:
        return _Outputs(walk(typing.outputs.values()), list(typing.outputs.values()))

    def __call__(self) -> list[Math]:
        return self.values


def _fits_float_powers(op: Op, code: Code, combination: Combination, functions: Functions) -> bool:
    """False for a spec that is valid only while `2 ** -1` is an integer: one that stores it as an integer, say."""

    def is_valid(has_float_powers: bool) -> bool:
        trial = Report()
        with suppress(OpgenError):
            _Assignments(Expressions(op, code, combination, functions, has_float_powers), trial).run()
            return not trial.faults
        return False

    return "**" not in code.text.value or is_valid(True) or not is_valid(False)


class _Assignments:
    def __init__(self, scope: Expressions, report: Report) -> None:
        self.scope, self.code, self.op, self.report = scope, scope.code, scope.op, report
        self.lines: dict[str, int] = {}

    def _targets(self, statement: ast.AST) -> set[str]:
        stored = (
            node for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        )
        return {self.scope.declared.get(node.id, node.id) for node in stored}

    def run(self) -> dict[str, Math]:
        assert isinstance(self.code.tree, ast.Module)
        assignments = [each for each in self.code.tree.body if not isinstance(each, ast.FunctionDef)]
        self.scope.assigned_later = {name for each in assignments for name in self._targets(each)}
        for statement in self.code.tree.body:
            if isinstance(statement, ast.FunctionDef):
                self.scope.functions = with_function(self.scope.functions, self.code, statement, self.report)
                continue
            with self.report.collect(), suppress(AlreadyReported):
                self._statement(statement)
                self._label(statement)
            self.scope.poisoned |= self._targets(statement) - self.scope.values.keys() - {*self.op.sizes, *RESERVED}
            if len(self.scope.places) > limits.GRAPH_NODES:
                raise self.code.fault(statement, f"`compute` is over the limit of {limits.GRAPH_NODES:,} operations")
        taken = {*self.scope.declared, *self.scope.assigned_later}
        for value, name in self.scope.expansion.names.items():
            if name not in taken:
                self.scope.labels.names.setdefault(value, name)
        for tensor in self.op.outputs:
            if tensor.name not in self.scope.assigned_later:
                near = nearest(tensor.name, sorted(self.scope.assigned_later - self.scope.declared.keys()))
                help = f"did you mean `{code_name(tensor.name)}` where it assigns `{near}`?" if near else None
                message = f"`compute` never assigns the output `{tensor.name}`"
                self.report.add(message, tensor.span, help or f"add a line `{code_name(tensor.name)} = ...`")
        return {
            tensor.name: self.scope.values[tensor.name]
            for tensor in self.op.outputs
            if tensor.name in self.scope.values
        }

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name() as target]):
                self._bind(target, self.scope.value(statement.value), statement.value)
            case ast.Assign(targets=[ast.Tuple(elts=targets) | ast.List(elts=targets)]):
                for each, value in zip(targets, self.scope.several(statement.value, len(targets)), strict=True):
                    if not isinstance(each, ast.Name):
                        raise self.code.fault(each, "only a name can be assigned")
                    self._bind(each, value, each)
            case ast.AugAssign():
                raise self.code.fault(statement, "each name is assigned once", "give the new value a new name")
            case ast.If():
                raise self.code.fault(statement, "`compute` has no `if` statement", "write `y = a if test else b`")
            case _:
                raise self.code.fault(statement, "each line of `compute` assigns a name", "as in `y = x * 2`")

    def _label(self, statement: ast.stmt) -> None:
        labels, text = self.scope.labels, self.code.source_of(statement)
        names = sorted(self._targets(statement) & self.scope.values.keys())
        labels.assignments.update(dict.fromkeys(names, text))
        for node in walk(
            map(self.scope.values.__getitem__, names), lambda node: () if node in labels.lines else node.args
        ):
            if node.args:
                labels.lines.setdefault(node, text)

    def _bind(self, target: ast.Name, value: Math, written: ast.expr) -> None:
        if target.id == "_":
            return
        name = self.scope.resolve(target)
        output = next((tensor for tensor in self.op.outputs if tensor.name == name), None)
        if name in self.lines:
            message = f"`{target.id}` is already assigned, on line {self.lines[name]}"
            raise self.code.fault(target, message, "each name is assigned once; give the new value a new name")
        if name in RESERVED or (name in self.scope.declared.values() and not output):
            role = "an input" if name in self.scope.values else "reserved" if name in RESERVED else "already declared"
            raise self.code.fault(
                target, f"`{target.id}` is {role}, so it cannot be assigned", "give the value a new name"
            )
        self.lines[name] = self.code.span(target).line
        self.scope.values[name] = value
        if value.args:
            self.scope.labels.names.setdefault(value, name)
        if output:
            self._check_store(output, value, written)

    def _check_store(self, output: Tensor, value: Math, written: ast.expr) -> None:
        if extra := self.scope.show_axes(value.axes.difference(output.axes)):
            noun = "axes" if "," in extra else "axis"
            message = f"this value has the {noun} `{extra}`, which `{output.name}: {output.type_text}` lacks"
            help = f"reduce it, as in `sum(value, {extra})`, or add it to the output's type"
            if "," in extra and (unused := self.scope.show_axes(frozenset(output.axes) - value.axes)):
                product = "*".join(sorted(extra.split(", "), key=lambda axis: not axis.isdigit()))
                help += f"; to store them as one axis, write `{product}` there in place of `{unused.split(', ')[-1]}`"
            raise self.code.fault(written, message, help)
        dtype = output.dtype_in(self.scope.combination)
        if (dtype.kind, value.kind) in (("int", "float"), ("bool", "float"), ("bool", "int")):
            when = f" when {output.dtype} is {dtype.name}" if output.dtype in self.op.types else ""
            message = f"this value is {KIND_NAMES[value.kind]}, which `{output.name}` cannot store{when}"
            raise self.code.fault(written, message, f"say how to convert it: `cast(value, {output.dtype})`")
