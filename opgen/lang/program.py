"""Checks the assignments of a `compute` text, once for each mix of kinds that its type variables take."""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import dataclass, replace

from opgen.errors import OpgenError, Report, nearest
from opgen.lang.expressions import Expressions
from opgen.lang.functions import Function, Functions, with_function
from opgen.lang.grammar import assigned_names
from opgen.lang.labels import Labels
from opgen.lang.rules import KIND_NAMES
from opgen.lang.statements import Statements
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
    shared_functions: tuple[str, ...] = ()
    """The text of each function of the project that the math calls."""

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
    called: dict[Function, None] = {}
    for combinations in by_kinds.values():
        faults_before = len(report.faults)
        has_float_powers = _fits_float_powers(op, code, combinations[0], functions)
        scope = Expressions(op, code, combinations[0], functions, has_float_powers)
        outputs = _Assignments(scope, report).outputs()
        if len(report.faults) > faults_before:
            break
        for node in walk(outputs.values()):
            if node in scope.places and (fault := sure_fault(node)):
                report.warn(f"{fault[0]}, so every call that needs it fails", code.span(scope.places[node]), fault[1])
        typings.append(Typing(tuple(combinations), outputs, scope.labels))
        casts |= scope.casts
        attribute_axes |= scope.attribute_axes
        called |= scope.expansion.called
    shared = tuple(
        each.code.source_of(each.node) for each in called if each.code is not code and not each.is_in_library
    )
    program = Program(replace(op, body_sizes=tuple(attribute_axes)), casts=frozenset(casts), shared_functions=shared)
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
            _Assignments(Expressions(op, code, combination, functions, has_float_powers), trial).outputs()
            return not trial.faults
        return False

    return "**" not in code.text.value or is_valid(True) or not is_valid(False)


class _Assignments(Statements):
    def __init__(self, scope: Expressions, report: Report) -> None:
        super().__init__(scope)
        self.op, self.report = scope.op, report

    def _targets(self, statement: ast.stmt) -> set[str]:
        stored = (
            node for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        )
        return {self.scope.declared.get(node.id, node.id) for node in [*stored, *assigned_names([statement])]}

    def outputs(self) -> dict[str, Math]:
        assert isinstance(self.code.tree, ast.Module)
        assignments = [each for each in self.code.tree.body if not isinstance(each, ast.FunctionDef)]
        self.scope.assigned_later = {name for each in assignments for name in self._targets(each)}
        for statement in self.code.tree.body:
            if isinstance(statement, ast.FunctionDef):
                self.scope.functions = with_function(self.scope.functions, self.code, statement, self.report)
                continue
            # A loop that fails leaves its carried values with the wrong axes.
            sound = self.scope.values.keys() - (self.lines if isinstance(statement, ast.For) else ())
            faulty = self._targets(statement) - sound
            with self.report.collect(), suppress(AlreadyReported):
                self.run(statement)
                faulty = set()
            self.scope.poisoned |= faulty - {*self.op.sizes, *RESERVED}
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

    def run(self, statement: ast.stmt) -> None:
        super().run(statement)
        if isinstance(statement, ast.Assign):
            self._label(statement)

    def _label(self, statement: ast.stmt) -> None:
        labels, text = self.scope.labels, self.code.source_of(statement)
        names = sorted(self._targets(statement) & self.scope.values.keys())
        labels.assignments.update(dict.fromkeys(self._targets(statement), text))
        for node in walk(
            map(self.scope.values.__getitem__, names), lambda node: () if node in labels.lines else node.args
        ):
            if node.args:
                labels.lines.setdefault(node, text)

    def _output(self, name: str) -> Tensor | None:
        return next((tensor for tensor in self.op.outputs if tensor.name == name), None)

    def check_new(self, target: ast.Name, is_in_loop: bool) -> None:
        name = self.scope.resolve(target)
        if name in RESERVED or (name in self.scope.declared.values() and not self._output(name)):
            role = "an input" if name in self.scope.values else "reserved" if name in RESERVED else "already declared"
            help = (
                f"carry a temporary that starts as it: `h = {target.id}`" if is_in_loop and role == "an input" else None
            )
            raise self.code.fault(
                target, f"`{target.id}` is {role}, so it cannot be assigned", help or "give the value a new name"
            )
        if is_in_loop and self._output(name):
            help = f"record every step with `{target.id}[t] = ...`, or assign it after the loop"
            raise self.code.fault(target, f"the output `{target.id}` would end with this loop", help)

    def note(self, target: ast.Name, value: Math, written: ast.expr) -> None:
        name = self.scope.resolve(target)
        if value.args:
            self.scope.labels.names.setdefault(value, name)
        if (output := self._output(name)) and not self.scope.expansion.open_loops:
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
