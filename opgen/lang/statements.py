"""Runs the assignments and loops of a `compute` text, or of a function's body."""

from __future__ import annotations

import abc
import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from opgen.lang import rules
from opgen.lang.grammar import assigned_names, loop_parts, targets_of
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Final, History, Loop, Math, Previous, Step
from opgen.spec import limits
from opgen.spec.names import code_name

if TYPE_CHECKING:
    from opgen.lang.expressions import Expressions


@dataclass
class _Pass:
    """One reading of a loop's body."""

    step: Step
    previous: dict[str, Previous]
    variable: str = ""
    records: dict[str, tuple[ast.Name, Math]] = field(default_factory=dict)


class Statements(abc.ABC):
    def __init__(self, scope: Expressions) -> None:
        self.scope, self.code = scope, scope.code
        self.lines: dict[str, int] = {}
        """Where each name in scope was assigned."""
        self._passes: list[_Pass] = []

    @abc.abstractmethod
    def check_new(self, target: ast.Name, is_in_loop: bool) -> None:
        """That the name may be given a value."""

    @abc.abstractmethod
    def note(self, target: ast.Name, value: Math, written: ast.expr) -> None:
        """The name has been given this value."""

    def run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Tuple() | ast.List()]):
                targets = targets_of(statement)
                for each, value in zip(targets, self.scope.several(statement.value, len(targets)), strict=True):
                    self._assign(each, value, each)
            case ast.Assign(targets=[ast.Name() | ast.Subscript() as target]):
                self._assign(target, self.scope.value(statement.value), statement.value)
            case ast.For():
                self._loop(statement)
            case ast.AugAssign(target=ast.Name(id=name)) if self._passes:
                raise self.code.fault(
                    statement, "there is no assignment with an operator", f"write `{name} = {name} + ...`"
                )
            case ast.AugAssign():
                raise self.code.fault(statement, "each name is assigned once", "give the new value a new name")
            case ast.If():
                raise self.code.fault(statement, "`compute` has no `if` statement", "write `y = a if test else b`")
            case ast.While() | ast.Break() | ast.Continue():
                raise self.code.fault(statement, "a loop runs a known number of steps", "write `for t in range(L):`")
            case ast.FunctionDef():
                raise self.code.fault(statement, "a `def` stands at the top level", "move it out of the loop")
            case _:
                raise self.code.fault(statement, "each line of `compute` assigns a name", "as in `y = x * 2`")

    def _assign(self, target: ast.expr, value: Math, written: ast.expr, is_known: bool = False) -> None:
        if isinstance(target, ast.Subscript):
            return self._record(target, value, written)
        if not isinstance(target, ast.Name):
            raise self.code.fault(target, "only a name can be assigned")
        if target.id == "_":
            return
        name = self.scope.resolve(target)
        if self._passes and (carried := self._passes[-1].previous.get(name)):
            if not carried.axes <= value.axes or rules.widest(carried.kind, value.kind) != value.kind:
                # A choice has the axes and the type of both its sides.
                value = rules.choice(Const(True), value, carried)
        elif not is_known:
            self._declare(target, bool(self._passes))
        self.scope.values[name] = value
        self.note(target, value, written)

    def _declare(self, target: ast.Name, is_in_loop: bool) -> None:
        name = self.scope.resolve(target)
        if name in self.lines:
            message = f"`{target.id}` is already assigned, on line {self.lines[name]}"
            raise self.code.fault(target, message, "each name is assigned once; give the new value a new name")
        self.check_new(target, is_in_loop)
        self.lines[name] = self.code.span(target).line

    def _record(self, target: ast.Subscript, value: Math, written: ast.expr) -> None:
        step = self.scope.step_in(target)
        if not isinstance(target.value, ast.Name) or not step:
            help = "within `for t in range(L):`, write `y[t] = h`; elsewhere, assign the whole name"
            raise self.code.fault(target, "only a name can be assigned, or its element at a loop's variable", help)
        if not self._passes or step is not self._passes[-1].step:
            help = "record the inner loop's steps under a name of their own, and assign that here after it"
            raise self.code.fault(target, "this must stand directly in the loop of its variable", help)
        if step.axis in value.axes:
            message = f"this value has the axis `{code_name(step.axis)}`, which the steps are to make"
            raise self.code.fault(written, message, "read one step of what has that axis, as in `x[t]`")
        self._declare(target.value, is_in_loop=len(self._passes) > 1)
        self._passes[-1].records[self.scope.resolve(target.value)] = target.value, value

    def _loop(self, loop: ast.For) -> None:
        scope, expansion = self.scope, self.scope.expansion
        variable, size = loop_parts(self.code, loop)
        if not isinstance(size, ast.Name):
            help = "name it: make it an attribute, or put it under `dims`"
            raise self.code.fault(size, "`range` takes one named size", help)
        if expansion.open_loops == limits.LOOP_DEPTH:
            raise self.code.fault(loop.iter, f"loops nest over the limit of {limits.LOOP_DEPTH} levels", "split the op")
        targets = {scope.resolve(each): each for each in assigned_names(loop.body)}
        names = [name for name in targets if name in self.lines and not self._is_fixed(name)]
        starts = [scope.values[name] for name in names]
        step, previous = Step(1, scope.axis(size)), _carried(1, starts)
        doubts, was_lenient, expansion.is_lenient = expansion.doubts, expansion.is_lenient, True
        expansion.open_loops += 1
        try:
            while True:
                # Only those of the last reading count.
                expansion.doubts, reading = doubts, _Pass(step, dict(zip(names, previous, strict=True)))
                nexts = self._read(loop, variable, reading)
                results = [*nexts, *(value for _, value in reading.records.values())]
                level = _level_above(results)
                if (wider := _carried(level, nexts)) != previous or level != step.level:
                    step, previous = Step(level, step.axis), wider
                elif expansion.doubts == doubts or was_lenient:
                    break
                else:
                    expansion.is_lenient = False
        finally:
            expansion.is_lenient = was_lenient
            expansion.open_loops -= 1
        if level > limits.LOOPS_IN_A_CHAIN:
            message = f"loops read each other's results over the limit of {limits.LOOPS_IN_A_CHAIN} times"
            raise self.code.fault(loop.iter, message, "split the op")
        starts = [rules.convert(start, each.kind) for start, each in zip(starts, previous, strict=True)]
        whole = Loop(step, previous, tuple(starts), tuple(nexts), tuple(results[len(nexts) :]))
        for position, name in enumerate(names):
            scope.labels.names.setdefault(previous[position], targets[name].id)
            self._assign(targets[name], Final(whole, position), targets[name], is_known=True)
        for position, (target, _) in enumerate(reading.records.values()):
            self._assign(target, History(whole, position), target)

    def _is_fixed(self, name: str) -> bool:
        """A loop's variable, or a record that is still being made."""
        return name not in self.scope.values or any(name == each.variable for each in self._passes)

    def _read(self, loop: ast.For, variable: ast.Name, reading: _Pass) -> list[Math]:
        """Gives the carried values as one step leaves them."""
        scope = self.scope
        scope.expansion.count(self.code, loop.iter, loop.body)
        values, lines = dict(scope.values), dict(self.lines)
        self._passes.append(reading)
        try:
            scope.values.update(reading.previous)
            if variable.id != "_":
                self._declare(variable, is_in_loop=True)
                reading.variable = scope.resolve(variable)
                scope.values[reading.variable] = reading.step
                scope.labels.names.setdefault(reading.step, variable.id)
            for record in _recorded_in(loop):
                help = "to read the last step's value, carry it: assign a temporary before the loop, and again in it"
                scope.unreadable[scope.resolve(record)] = f"`{record.id}` can be read only after its loop", help
            for statement in loop.body:
                self.run(statement)
            for name in scope.values.keys() - values.keys():
                help = "to keep its last value, assign it before the loop too; to keep them all, write `y[t] = ...`"
                scope.unreadable[name] = f"`{name.strip()}` ended with its loop", help
            return [scope.values[name] for name in reading.previous]
        finally:
            self._passes.pop()
            scope.values, self.lines = values, lines


def _carried(level: int, values: list[Math]) -> tuple[Previous, ...]:
    return tuple(Previous(level, at, value.kind, tuple(sorted(value.axes))) for at, value in enumerate(values))


def _level_above(results: list[Math]) -> int:
    reached = walk(results)
    return 1 + max((node.step.level for node in reached if isinstance(node, Loop)), default=0)


def _recorded_in(loop: ast.For) -> Iterator[ast.Name]:
    for statement in loop.body:
        for target in targets_of(statement) if isinstance(statement, ast.Assign) else ():
            if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
                yield target.value
