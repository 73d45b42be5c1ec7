"""Gives a call of a `def` its meaning, by reading the body with the arguments in place.

A value is read once, where the call stands. Anything else, such as an axis, a dtype or a test of attributes, is copied
into the body as it is written, and so keeps all its uses.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from opgen.errors import Fault
from opgen.lang.functions import Function, steps_of
from opgen.lang.grammar import assigned_names
from opgen.lang.statements import Statements
from opgen.runtime.python.math.nodes import Math
from opgen.spec import limits
from opgen.spec.dtypes import find_dtype
from opgen.spec.syntax import Code

if TYPE_CHECKING:
    from opgen.lang.expressions import Expressions

Result: TypeAlias = "Math | list[Math]"
_LARGEST_COPIED = 40
_WITH_AXIS_KEYWORDS = ("take", "scatter_sum", "scatter_max", "scatter_min")
# A call takes as much of Python's stack as this many more levels of an expression.
_LEVELS_OF_A_CALL = 1


class Passed(ast.Name):
    """A name of the op, within a function that was given it."""


class PassedAxis(ast.keyword):
    """The same, as a keyword of `take` or a scatter."""


@dataclass
class Expansion:
    """What all the calls of one `compute` text share."""

    depth: int = 0
    terms: int = 0
    results: dict[tuple[object, ...], Result] = field(default_factory=dict)
    names: dict[Math, str] = field(default_factory=dict)
    """What the functions call their values."""
    called: dict[Function, None] = field(default_factory=dict)
    """In order, each after those that it calls."""
    open_loops: int = 0
    is_lenient: bool = False
    """Whether a value may lack an axis that it is to have, while those of a loop's carried values are being found."""
    doubts: int = 0
    """How often one has."""

    def count(self, code: Code, place: ast.expr, body: list[ast.stmt]) -> None:
        """Before a body is read once more."""
        level, depth = list[ast.AST](body), 0
        while level := [child for node in level for child in ast.iter_child_nodes(node)]:
            self.terms, depth = self.terms + len(level), depth + 1
        if self.depth + depth > limits.EXPRESSION_DEPTH:
            message = f"with its calls written out, `compute` nests over the limit of {limits.EXPRESSION_DEPTH} levels"
            raise code.fault(place, message, "let fewer functions call each other")
        if self.terms > limits.EXPANDED_TERMS:
            message = f"with its calls written out, `compute` is over the limit of {limits.EXPANDED_TERMS:,} terms"
            raise code.fault(place, message, "make fewer calls, or split the op")


def local(name: str) -> str:
    """The key of a function's own name, which none of the op's can equal."""
    return f" {name}"


def expand(caller: Expressions, function: Function, call: ast.Call) -> Result:
    values: dict[str, Math] = {}
    copied: dict[str, list[ast.expr]] = {}
    carried = {each.id for each in assigned_names(function.node.body)}
    for name, written in _bound(caller, function, call).items():
        for position, argument in enumerate(written if isinstance(written, tuple) else [written]):
            if name in carried or not _is_copied(caller, argument):
                own = f"{name}[{position}]" if isinstance(written, tuple) else name
                values[local(own)], argument = caller.value(argument), ast.Name(own, ast.Load())
            else:
                argument = _copy(argument, argument, is_passed=True)
            copied.setdefault(name, []).append(argument)
        copied.setdefault(name, [])
    key = (function, *values.values(), *(ast.dump(each) for part in copied.values() for each in part))
    expansion, doubts = caller.expansion, caller.expansion.doubts
    if key in expansion.results:
        return expansion.results[key]
    expansion.count(caller.code, call, steps_of(function.node))
    try:
        result = _run(caller.within(function, values, call), function, copied)
    except Fault as fault:
        if function.is_in_library:
            raise caller.code.fault(call, fault.message, fault.help) from None
        raise Fault(fault.message, fault.span, fault.help, (*fault.calls, caller.code.span(call))) from None
    expansion.called[function] = None
    if expansion.doubts == doubts:
        expansion.results[key] = result
    return result


def _bound(caller: Expressions, function: Function, call: ast.Call) -> dict[str, Any]:
    help = f"the form is `{function.usage}`"
    for keyword in call.keywords:
        if keyword.arg not in function.signature.parameters:
            caller.refuse_keyword(keyword, help)
    try:
        bound = function.signature.bind(*call.args, **{each.arg or "": each.value for each in call.keywords})
    except TypeError as error:
        raise caller.code.fault(call, f"this call does not fit `{function.node.name}`: {error}", help) from None
    bound.apply_defaults()
    return dict(bound.arguments)


def _is_copied(caller: Expressions, argument: ast.expr) -> bool:
    if isinstance(argument, ast.Name):
        name = caller.resolve(argument)
        is_declared = name in caller.op.sizes or name in caller.op.types or caller.op.attribute(name)
        return name not in caller.values and bool(is_declared or find_dtype(argument.id))
    parts = list(itertools.islice(ast.walk(argument), _LARGEST_COPIED + 1))
    if len(parts) > _LARGEST_COPIED or any(isinstance(part, ast.Call | ast.IfExp) for part in parts):
        return False
    return all(caller.op.attribute(caller.resolve(part)) for part in parts if isinstance(part, ast.Name))


class _Body(Statements):
    def check_new(self, target: ast.Name, is_in_loop: bool) -> None:
        """The definition has been checked."""

    def note(self, target: ast.Name, value: Math, written: ast.expr) -> None:
        if value.args:
            self.scope.expansion.names.setdefault(value, target.id)


def _run(scope: Expressions, function: Function, copied: Mapping[str, list[ast.expr]]) -> Result:
    scope.expansion.depth += _LEVELS_OF_A_CALL
    try:
        *statements, last = steps_of(function.node)
        body = _Body(scope)
        body.lines = dict.fromkeys(map(local, copied), function.code.span(function.node).line)
        for statement in statements:
            body.run(_with_arguments(scope, statement, copied))
        assert isinstance(last, ast.Return) and last.value
        return scope.result(_with_arguments(scope, last.value, copied))
    finally:
        scope.expansion.depth -= _LEVELS_OF_A_CALL


def _copy(node: Any, place: ast.AST, is_passed: bool = False) -> Any:
    """A small expression, as if it were written at `place`."""
    if isinstance(node, list):
        return [_copy(each, place, is_passed) for each in node]
    if not isinstance(node, ast.AST):
        return node
    kind = Passed if is_passed and isinstance(node, ast.Name) else type(node)
    fields = {name: _copy(value, place, is_passed) for name, value in ast.iter_fields(node)}
    return ast.copy_location(kind(**fields), place)


def _with_arguments(scope: Expressions, node: Any, copied: Mapping[str, list[ast.expr]]) -> Any:
    if isinstance(node, ast.Name) and node.id in copied and not isinstance(getattr(node, "ctx", None), ast.Store):
        if len(copied[node.id]) != 1:
            raise scope.code.fault(node, f"`{node.id}` is several arguments", f"pass them on, as `*{node.id}`")
        return _copy(copied[node.id][0], node)
    if isinstance(node, ast.Call):
        return _call_with_arguments(scope, node, copied)
    if not isinstance(node, ast.AST):
        return node
    fields = {}
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            fields[name] = [_with_arguments(scope, each, copied) for each in value]
        else:
            fields[name] = _with_arguments(scope, value, copied)
    return ast.copy_location(type(node)(**fields), node)


def _call_with_arguments(scope: Expressions, call: ast.Call, copied: Mapping[str, list[ast.expr]]) -> ast.Call:
    arguments: list[ast.expr] = []
    keywords: list[ast.keyword] = []
    for argument in call.args:
        match argument:
            case ast.Starred(value=ast.Name(id=name)) if name in copied:
                arguments += _copy(copied[name], argument)
            case _:
                arguments.append(_with_arguments(scope, argument, copied))
    called = call.func.id if isinstance(call.func, ast.Name) and call.func.id not in scope.functions else ""
    for keyword in call.keywords:
        value = _with_arguments(scope, keyword.value, copied)
        is_option = keyword.arg == "fill" or (keyword.arg == "drop" and called != "take")
        match copied.get(keyword.arg or "") if called in _WITH_AXIS_KEYWORDS and not is_option else None:
            case [Passed(id=axis)]:
                keywords.append(ast.copy_location(PassedAxis(axis, value), keyword))
            case [ast.Constant(value=int(size))]:
                # The only way to read along a fixed axis, which no keyword can name.
                keywords.append(ast.copy_location(PassedAxis(str(size), value), keyword))
            case _:
                keywords.append(ast.copy_location(ast.keyword(keyword.arg, value), keyword))
    return ast.copy_location(ast.Call(call.func, arguments, keywords), call)
