"""Reads the `def`s of a spec, of a project and of the library. A body gets its meaning only when it is called."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path

from opgen.errors import Report, suggest
from opgen.lang.grammar import assigned_names, loop_parts, targets_of
from opgen.spec import limits
from opgen.spec.dtypes import find_dtype
from opgen.spec.names import RESERVED
from opgen.spec.source import Source, Text
from opgen.spec.syntax import Code

LIBRARY = Path(__file__).with_name("library.txt")


@dataclass(frozen=True, eq=False)
class Function:
    code: Code
    node: ast.FunctionDef
    signature: Signature
    sees: Functions
    """Those that were defined before it."""

    @property
    def is_in_library(self) -> bool:
        return self.code.text.source.path == LIBRARY

    @property
    def usage(self) -> str:
        return f"{self.node.name}({ast.unparse(self.node.args)})"


Functions = Mapping[str, "Function | None"]
"""None stands for one whose fault has been reported."""


@functools.cache
def library_functions() -> Functions:
    source, report = Source(LIBRARY), Report()
    functions = read_functions(Text(source.text, source, 0, 0), {}, report)
    report.raise_if_any()
    return functions


def read_functions(text: Text, earlier: Functions, report: Report) -> Functions:
    """Of a text that holds nothing else."""
    code = Code(text, "`functions`", limits.EXPRESSION_DEPTH)
    assert isinstance(code.tree, ast.Module)
    functions = earlier
    for statement in code.tree.body:
        with report.collect():
            if not isinstance(statement, ast.FunctionDef):
                raise code.fault(statement, "`functions` holds only `def`s", "write a constant as `def name():`")
            functions = with_function(functions, code, statement, report)
    return functions


def with_function(functions: Functions, code: Code, node: ast.FunctionDef, report: Report) -> Functions:
    defined = None
    with report.collect():
        if (other := functions.get(node.name)) and other.code is code:
            message = f"`{node.name}` is already defined, on line {code.span(other.node).line}"
            raise code.fault(node, message, "give this one a new name")
        signature = _signature(code, node)
        _check_body(code, node, set(signature.parameters))
        defined = Function(code, node, signature, functions)
    return {**functions, node.name: defined}


def steps_of(node: ast.FunctionDef) -> list[ast.stmt]:
    """Its body, without a docstring."""
    return node.body if ast.get_docstring(node) is None else node.body[1:]


def _signature(code: Code, node: ast.FunctionDef) -> Signature:
    given = node.args
    rest = [given.vararg] if given.vararg else []
    extras = [*node.decorator_list, node.returns, *(each.annotation for each in [*given.args, *rest])]
    if given.posonlyargs or given.kwonlyargs or given.kwarg or any(extras):
        raise code.fault(node, "a function has plain parameters only", f"as in `def {node.name}(x, A, scale=1.0):`")
    for default in given.defaults:
        if not isinstance(default.operand if isinstance(default, ast.UnaryOp) else default, ast.Constant):
            raise code.fault(default, "a default is a literal", "pass any other value as an argument")
    names = [each.arg for each in [*given.args, *rest]]
    if wrong := next((name for name in names if name in RESERVED or names.count(name) > 1), None):
        raise code.fault(node, f"`{wrong}` cannot name this parameter: it is taken", "give it a new name")
    defaults = [*[Parameter.empty] * (len(given.args) - len(given.defaults)), *given.defaults]
    parameters = [
        Parameter(each.arg, Parameter.POSITIONAL_OR_KEYWORD, default=default)
        for each, default in zip(given.args, defaults, strict=True)
    ]
    return Signature([*parameters, *(Parameter(each.arg, Parameter.VAR_POSITIONAL) for each in rest)])


def _check_body(code: Code, node: ast.FunctionDef, known: set[str]) -> None:
    *statements, last = steps_of(node) or node.body
    _check_statements(code, node, statements, known, may_change=set())
    if not isinstance(last, ast.Return) or last.value is None:
        raise code.fault(last, f"`{node.name}` must end by returning a value", "as in `return x * 2`")
    _check_reads(code, node, last.value, known)


def _check_statements(
    code: Code, function: ast.FunctionDef, statements: list[ast.stmt], known: set[str], may_change: set[str]
) -> None:
    """What needs no arguments to be found. What a loop allows is checked in each call."""
    for statement in statements:
        if isinstance(statement, ast.For):
            variable, size = loop_parts(code, statement)
            _check_reads(code, function, size, known)
            inner = {each.id for each in assigned_names(statement.body)}
            _check_statements(code, function, statement.body, known | inner | {variable.id}, inner)
            known |= inner
            may_change = may_change | inner
            continue
        if isinstance(statement, ast.If):
            raise code.fault(statement, "`compute` has no `if` statement", "write `y = a if test else b`")
        if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
            raise code.fault(statement, "each line of a function but its last assigns a name", "as in `h = x * 2`")
        _check_reads(code, function, statement.value, known)
        for target in targets_of(statement):
            if isinstance(target, ast.Subscript):
                _check_reads(code, function, target.slice, known)
            elif not isinstance(target, ast.Name):
                raise code.fault(target, "only a name can be assigned")
            elif target.id in known - may_change or target.id in RESERVED:
                raise code.fault(target, f"`{target.id}` already has a value", "give the new value a new name")
        known |= {each.id for each in assigned_names([statement])} - {"_"}


def _check_reads(code: Code, function: ast.FunctionDef, expression: ast.expr, known: set[str]) -> None:
    called = set(_called_in(expression))
    for node in ast.walk(expression):
        if not isinstance(node, ast.Name):
            continue
        if node in called and node.id == function.name:
            raise code.fault(
                node, f"`{node.id}` calls itself", "there is no recursion; write a loop, as in `for t in range(L):`"
            )
        if node not in called and node.id not in known and node.id not in RESERVED and not find_dtype(node.id):
            help = suggest(node.id, sorted(known), "a function sees nothing of the op, so make it a parameter")
            raise code.fault(node, f"unknown name `{node.id}`", help)


def _called_in(expression: ast.expr) -> Iterator[ast.expr]:
    return (node.func for node in ast.walk(expression) if isinstance(node, ast.Call))
