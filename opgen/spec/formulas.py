"""The one grammar of `dims`, `range`, `require` and the test of a choice."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable
from typing import Any

from opgen.errors import suggest
from opgen.runtime.python.model.formula_reading import ARITHMETIC, COMPARISONS, arithmetic, chain
from opgen.runtime.python.shapes.evaluation import evaluate
from opgen.spec import limits
from opgen.spec.model import ELLIPSIS, Attribute, Formula, FormulaType
from opgen.spec.names import code_name
from opgen.spec.source import Text
from opgen.spec.syntax import AlreadyReported, Code, integer_literal
from opgen.spec.values import INT64_MAX, INT64_MIN

__all__ = ["COMPARISONS", "FormulaReader", "constant_of", "spellings"]

_GRAMMAR = "a formula has + - * // %, minimum, maximum, pads[0], comparisons, and, or, not"


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Each way to write a name in code, mapped to the name."""
    return {spelling: name for name in names if name != ELLIPSIS for spelling in (name, code_name(name))}


class FormulaReader:
    """Checks and types formulas over one op's sizes and attributes."""

    def __init__(
        self,
        attributes: Iterable[Attribute],
        sizes: Iterable[str],
        unusable: dict[str, str],
        broken: frozenset[str],
    ) -> None:
        """`unusable` gives, for names that exist but cannot appear here, the reason."""
        self.attributes = {attribute.name: attribute for attribute in attributes}
        self.names = spellings([*sizes, *self.attributes, *unusable, *broken])
        self.unusable, self.broken = unusable, broken

    def read(self, text: Text, what: str, expected: FormulaType) -> Formula:
        code = Code(text, what, limits.FORMULA_DEPTH, one_expression=True)
        assert isinstance(code.tree, ast.Expression)
        return self.typed(code, code.tree.body, expected)

    def typed(self, code: Code, node: ast.expr, expected: FormulaType) -> Formula:
        """The formula, as an `expected`. For `float`, any number will do."""
        formula = self.formula(code, node)
        if expected == "bool" and formula.type == "int":
            return Formula("!=", "bool", (formula, Formula("literal", "int", value=0)))
        if formula.type == expected or (formula.type != "string" and expected == "float"):
            return formula
        if expected == "int" and formula.type == "bool":
            return formula
        wanted = {"bool": "a condition", "int": "an integer", "float": "a number", "string": "a string"}[expected]
        help = "compare it with something" if expected == "bool" else None
        raise code.fault(node, f"expected {wanted}, but this is a {formula.type}", help)

    def formula(self, code: Code, node: ast.expr) -> Formula:
        formula = self._formula(code, node)
        if next(itertools.islice(formula.walk(), limits.FORMULA_TERMS, None), None):
            raise code.fault(node, f"this formula is over the limit of {limits.FORMULA_TERMS} terms", "split it up")
        return formula

    def _formula(self, code: Code, node: ast.expr) -> Formula:
        if (integer := integer_literal(node)) is not None:
            if not INT64_MIN <= integer <= INT64_MAX:
                raise code.fault(node, "this integer does not fit in int64")
            return Formula("literal", "int", value=integer)
        match node:
            case ast.Constant(value=bool(value)):
                return Formula("literal", "bool", value=value)
            case ast.Constant(value=float(value)):
                return Formula("literal", "float", value=value)
            case ast.Constant(value=str(value)) if not any("\ud800" <= char <= "\udfff" for char in value):
                return Formula("literal", "string", value=value)
            case ast.Name():
                return self._name(code, node)
            case ast.Subscript(value=ast.Name() as name):
                return self._item(code, node, name)
            case ast.UnaryOp(op=ast.Not()):
                return Formula("not", "bool", (self.typed(code, node.operand, "bool"),))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.typed(code, node.operand, "float")
            case ast.UnaryOp(op=ast.USub()):
                return self._numeric(code, "neg", [node.operand])
            case ast.BinOp() if type(node.op) in ARITHMETIC:
                return self._numeric(code, ARITHMETIC[type(node.op)], [node.left, node.right])
            case ast.BinOp(op=ast.Div()):
                raise code.fault(node, "a formula has no `/`", "divide integers with `//`")
            case ast.Call(func=ast.Name(id=function), keywords=[]):
                if function not in ("minimum", "maximum"):
                    help = suggest(function, ["minimum", "maximum"], _GRAMMAR)
                    raise code.fault(node.func, f"a formula cannot call `{function}`", help)
                if len(node.args) != 2:
                    raise code.fault(node, f"`{function}` takes 2 arguments, but got {len(node.args)}")
                return self._numeric(code, function, node.args)
            case ast.BoolOp():
                operator = "and" if isinstance(node.op, ast.And) else "or"
                return chain(operator, [self.typed(code, operand, "bool") for operand in node.values])
            case ast.Compare() if all(type(op) in COMPARISONS for op in node.ops):
                return self._comparison(code, node)
        raise code.fault(node, "this cannot appear in a formula", _GRAMMAR)

    def _resolve(self, code: Code, node: ast.Name) -> str:
        name = self.names.get(node.id)
        if name is None:
            usable = [code_name(name) for name in self.names.values() if name not in {*self.unusable, *self.broken}]
            constants = [word for word in ("True", "False") if word.lower() == node.id]
            raise code.fault(node, f"unknown name `{node.id}`", suggest(node.id, constants or dict.fromkeys(usable)))
        if name in self.broken:
            raise AlreadyReported
        if name in self.unusable:
            reason, _, help = self.unusable[name].partition("; ")
            raise code.fault(node, f"`{node.id}` {reason}", help)
        if name in self.attributes and self.attributes[name].optional:
            raise code.fault(node, f"`{node.id}` is optional, so it may have no value here", "give it a `default`")
        return name

    def _name(self, code: Code, node: ast.Name) -> Formula:
        name = self._resolve(code, node)
        if name not in self.attributes:
            return Formula("size", "int", value=name)
        kind = self.attributes[name].type
        if variable := self.attributes[name].of:
            raise code.fault(node, f"`{node.id}` is a dtype, not a value", f"use its type variable, `{variable}`")
        if kind in ("int", "float", "bool", "string"):
            return Formula("attribute", kind, value=name)
        help = f"read one item: `{node.id}[0]`" if kind in ("ints", "floats") else None
        raise code.fault(node, f"`{node.id}` is an attribute of type {kind}, not one value", help)

    def _item(self, code: Code, node: ast.Subscript, name: ast.Name) -> Formula:
        attribute = self.attributes.get(self._resolve(code, name))
        if attribute is None or attribute.type not in ("ints", "floats"):
            raise code.fault(name, f"`{name.id}` is not a list of numbers, so it cannot be indexed")
        position = integer_literal(node.slice)
        if position is None or abs(position) > INT64_MAX:
            raise code.fault(node.slice, "a list is indexed by a written integer", f"as in `{name.id}[0]`")
        if attribute.length is not None and not -attribute.length <= position < attribute.length:
            raise code.fault(node.slice, f"`{name.id}` has length {attribute.length}, so it has no item {position}")
        kind: FormulaType = "int" if attribute.type == "ints" else "float"
        return Formula("item", kind, (Formula("attribute", kind, value=attribute.name),), position)

    def _numeric(self, code: Code, operator: str, operands: list[ast.expr]) -> Formula:
        args = tuple(self.typed(code, operand, "int" if operator in ("//", "%") else "float") for operand in operands)
        if operator in ("//", "%") and args[1].op == "literal" and args[1].value == 0:
            raise code.fault(operands[1], "division by zero")
        return arithmetic(operator, args)

    def _comparison(self, code: Code, node: ast.Compare) -> Formula:
        operands = [(operand, self.formula(code, operand)) for operand in [node.left, *node.comparators]]
        parts = []
        for operator, left, right in zip(node.ops, operands, operands[1:], strict=False):
            symbol = COMPARISONS[type(operator)]
            if "string" in (left[1].type, right[1].type):
                if left[1].type != right[1].type or symbol not in ("==", "!="):
                    raise code.fault(node, "a string can only be compared with a string, by `==` or `!=`")
                self._check_choice(code, left[1], *right)
                self._check_choice(code, right[1], *left)
            parts.append(Formula(symbol, "bool", (left[1], right[1])))
        return chain("and", parts)

    def _check_choice(self, code: Code, subject: Formula, node: ast.expr, literal: Formula) -> None:
        if subject.op == "attribute" and literal.op == "literal":
            choices = self.attributes[subject.value].choices
            if choices and literal.value not in choices:
                message = f"`{literal.value}` is not one of the choices of `{subject.value}`"
                raise code.fault(node, message, suggest(literal.value, choices))


def constant_of(formula: Formula) -> Any:
    """The value of a formula of literals alone. None for any other, and for one that fails."""
    if formula.sizes or formula.attributes:
        return None
    try:
        return evaluate(formula, {})
    except ValueError:
        return None
