"""Turns the expressions of a `compute` text into typed nodes."""

from __future__ import annotations

import ast
import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

from opgen.errors import suggest
from opgen.lang import rules
from opgen.lang.builtins import BUILTINS, unstack
from opgen.lang.calls import Expansion, Passed, Result, expand, local
from opgen.lang.functions import Function, Functions
from opgen.lang.grammar import BINARY, CONSTANTS, REFUSED
from opgen.lang.hints import help_for_unknown
from opgen.lang.labels import Labels
from opgen.lang.rules import Violation
from opgen.runtime.python.math.nodes import Const, Input, Item, Math, Scalar, Step
from opgen.runtime.python.math.primitives import FUNCTIONS, OPERATORS
from opgen.spec.formulas import COMPARISONS, FormulaReader, spellings
from opgen.spec.model import ELLIPSIS, Combination, Formula, Op
from opgen.spec.names import code_name
from opgen.spec.syntax import AlreadyReported, Code, integer_literal


class Expressions:
    """The names in scope, and the meaning of an expression over them, for one combination of kinds."""

    def __init__(
        self, op: Op, code: Code, combination: Combination, functions: Functions, has_float_powers: bool
    ) -> None:
        """With `has_float_powers`, `10 ** -6` is a float, as in Python."""
        self.has_float_powers = has_float_powers
        self.places: dict[Math, ast.expr] = {}
        """Where each node is first written."""
        self.op, self.code, self.combination = op, code, combination
        self.labels, self.functions, self.expansion = Labels(), functions, Expansion()
        self.call_site: ast.Call | None = None
        """Within a function, the call in `compute` that led there."""
        self.values: dict[str, Math] = {
            tensor.name: Input(tensor.name, tensor.dtype_in(combination).kind, tensor.axes) for tensor in op.inputs
        }
        self.poisoned = set(op.broken)
        """Names whose own fault has been reported."""
        self.assigned_later: set[str] = set()
        self.unreadable: dict[str, tuple[str, str]] = {}
        """Why a name of a loop has no value here, and what to do."""
        self.casts: set[str] = set()
        self.attribute_axes: dict[str, None] = {}
        attributes = [attribute.name for attribute in op.attributes]
        self.declared = spellings(
            [*(tensor.name for tensor in op.tensors), *attributes, *op.sizes, *op.types, *op.broken]
        )
        self._scalars = FormulaReader(op.attributes, op.sizes, {}, op.broken)

    def within(self, function: Function, values: dict[str, Math], call: ast.Call) -> Expressions:
        """The scope of a function's body."""
        scope = copy.copy(self)
        scope.code, scope.functions, scope.values = function.code, function.sees, values
        scope.unreadable = {}
        scope.call_site = self.call_site or call
        return scope

    def resolve(self, node: ast.Name) -> str:
        if self.call_site and not isinstance(node, Passed):
            return node.id if node.id in CONSTANTS else local(node.id)
        name = self.declared.get(node.id, node.id)
        if name in self.poisoned:
            raise AlreadyReported
        return name

    def show_axes(self, axes: Iterable[str]) -> str:
        order = list(dict.fromkeys([*(axis for tensor in self.op.tensors for axis in tensor.axes), *sorted(axes)]))
        return ", ".join(code_name(axis) for axis in sorted(axes, key=order.index))

    def value(self, node: ast.expr) -> Math:
        self.expansion.depth += 1
        try:
            result = self._meaning(node)
        finally:
            self.expansion.depth -= 1
        self.places.setdefault(result, self.call_site or node)
        return result

    def result(self, node: ast.expr) -> Result:
        """One value, or the several of a tuple, an `unstack` or a call."""
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in self.functions:
                return self._expand(node, name)
            case ast.Call(func=ast.Name(id="unstack")):
                return unstack(self, node)
            case ast.Tuple():
                return [self.value(item) for item in node.elts]
        return self.value(node)

    def several(self, node: ast.expr, count: int) -> list[Math]:
        if not isinstance(node, ast.Call | ast.Tuple) or not isinstance(values := self.result(node), list):
            message = "this is one value, but several names are assigned"
            raise self.code.fault(node, message, "split it with `unstack(x, 2)`")
        if len(values) != count:
            raise self.code.fault(node, f"this gives {len(values)} values, but {count} names are assigned")
        return values

    def _expand(self, node: ast.Call, name: str) -> Result:
        if not (function := self.functions[name]):
            raise AlreadyReported
        return expand(self, function, node)

    def _check_formula(self, node: ast.expr) -> None:
        """A function's own value must not pass for an attribute of the same name."""
        called = {part.func for part in ast.walk(node) if isinstance(part, ast.Call)}
        for part in ast.walk(node) if self.call_site else ():
            if isinstance(part, ast.Name) and not isinstance(part, Passed) and part not in called:
                help = "choose element by element with `where(test, a, b)`"
                raise self.code.fault(part, f"`{part.id}` is a value, but only an attribute can stand here", help)

    def _meaning(self, node: ast.expr) -> Math:
        if integer_literal(node) is not None or self._reads_attributes_only(node):
            self._check_formula(node)
            return self._scalar(self._scalars.formula(self.code, node))
        match node:
            case ast.Constant(value=bool(constant) | float(constant)):
                return Const(constant)
            case ast.Name():
                return self._name(node)
            case ast.BinOp() if type(node.op) in BINARY:
                return self._operator(node, BINARY[type(node.op)], [node.left, node.right])
            case ast.UnaryOp(op=ast.UAdd()):
                return self.value(node.operand)
            case ast.UnaryOp(op=ast.USub() | ast.Invert()):
                return self._operator(node, "unary -" if isinstance(node.op, ast.USub) else "~", [node.operand])
            case ast.Compare() if all(type(operator) in COMPARISONS for operator in node.ops):
                return self._comparison(node)
            case ast.IfExp():
                return rules.choice(self._test(node.test), self.value(node.body), self.value(node.orelse))
            case ast.Call(func=ast.Name(id=function)):
                return self._call(node, function)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call():
                node = node.func
        refusal = REFUSED.get(type(node)) or REFUSED.get(type(getattr(node, "op", None)))
        raise self.code.fault(node, *(refusal or ("this cannot appear in `compute`", None)))

    def _reads_attributes_only(self, node: ast.expr) -> bool:
        """Whether this is `pads[0]` or `mode == "a"`, which the grammar of formulas defines."""

        def attribute_type(operand: ast.expr) -> str | None:
            attribute = self.op.attribute(self.resolve(operand)) if isinstance(operand, ast.Name) else None
            return attribute.type if attribute else None

        if isinstance(node, ast.Compare):
            return any(attribute_type(operand) == "string" for operand in [node.left, *node.comparators])
        return isinstance(node, ast.Subscript) and attribute_type(node.value) is not None and not self.step_in(node)

    def _scalar(self, formula: Formula) -> Math:
        if formula.op == "literal":
            return Const(formula.value)
        return Scalar(formula)

    def _name(self, node: ast.Name) -> Math:
        name = self.resolve(node)
        if name in self.values:
            return self.values[name]
        if name in CONSTANTS:
            return Const(CONSTANTS[name])
        if name in self.op.sizes or self.op.attribute(name):
            formula = self._scalars.formula(self.code, node)
            if formula.type == "string":
                raise self.code.fault(
                    node, f"`{node.id}` is a string, not a number", f'test it: `a if {node.id} == "..." else b`'
                )
            return self._scalar(formula)
        if name in self.op.types:
            raise self.code.fault(node, f"`{node.id}` is a type, not a value", f"convert with `cast(x, {node.id})`")
        if name in self.unreadable:
            raise self.code.fault(node, *self.unreadable[name])
        if name in self.assigned_later or name in self.declared.values():
            raise self.code.fault(node, f"`{node.id}` is read before it is assigned")
        if name in (*FUNCTIONS, *BUILTINS, *self.functions):
            raise self.code.fault(
                node, f"`{name}` is a function, and there is no value of that name", f"call it: `{name}(x)`"
            )
        known = dict.fromkeys([*map(code_name, self.declared.values()), *self.values, *CONSTANTS])
        raise self.code.fault(node, f"unknown name `{node.id}`", suggest(node.id, known))

    def _test(self, node: ast.expr) -> Math:
        self._check_formula(node)
        reason = "is not an attribute, and a choice tests attributes only"
        reason += "; choose element by element with `where(test, a, b)`"
        others = [name for name in [*self.values, *self.op.sizes] if not self.op.attribute(name)]
        reader = FormulaReader(self.op.attributes, (), dict.fromkeys(others, reason), frozenset(self.poisoned))
        return self._scalar(reader.typed(self.code, node, "bool"))

    def apply(self, node: ast.expr, operands: Sequence[ast.expr], rule: Callable[[list[Math]], Math]) -> Math:
        """Runs a typing rule on the operands, and points its complaint at the right one."""
        # Not a comprehension, whose frame would count against the depth that a spec may have.
        values = list(map(self.value, operands))
        try:
            return rule(values)
        except Violation as violation:
            place = node if violation.operand is None else operands[violation.operand]
            raise self.code.fault(place, violation.message, violation.help) from None

    def _operator(self, node: ast.expr, symbol: str, operands: list[ast.expr]) -> Math:
        def rule(args: list[Math]) -> Math:
            literals = [arg.value for arg in args if isinstance(arg, Const) and arg.kind == "int"]
            if symbol == "**" and self.has_float_powers and len(literals) == 2 and literals[0] and literals[1] < 0:
                return Const(float(literals[0]) ** literals[1])
            return rules.pointwise(OPERATORS[symbol], args)

        return self.apply(node, operands, rule)

    def _comparison(self, node: ast.Compare) -> Math:
        operands = [self.value(operand) for operand in [node.left, *node.comparators]]
        result = None
        for operator, left, right in zip(node.ops, operands, operands[1:], strict=False):
            link = rules.pointwise(OPERATORS[COMPARISONS[type(operator)]], [left, right])
            result = rules.pointwise(OPERATORS["&"], [result, link]) if result else link
        assert result
        return result

    def axis(self, node: ast.expr, of: Math | None = None, may_be_ellipsis: bool = False) -> str:
        """The axis that `node` names, which the value `of` must have."""
        number = integer_literal(node)
        if isinstance(node, ast.Constant) and node.value is Ellipsis:
            if not may_be_ellipsis:
                raise self.code.fault(node, "`...` can only be reduced", "name the group, as in `T[*A]`, and write `A`")
            axis = ELLIPSIS
        elif number is not None:
            if not 0 <= number < 2**31 or (of and not self.has_axis(of, str(number))):
                raise self.code.fault(node, f"this value has no axis of the fixed size {number}", self.named_axes(of))
            axis = str(number)
        elif isinstance(node, ast.Name):
            axis = self.resolve(node)
            attribute = self.op.attribute(axis)
            if axis not in self.op.sizes and not (attribute and attribute.type == "int"):
                sizes = spellings(sorted(of.axes) if of else self.op.sizes)
                raise self.code.fault(node, f"`{node.id}` is not an axis", suggest(node.id, sizes, self.named_axes(of)))
            if axis not in self.op.sizes:
                self.attribute_axes[axis] = None
        else:
            raise self.code.fault(node, "expected an axis here", self.named_axes(of))
        if of and not self.has_axis(of, axis):
            raise self.code.fault(node, f"this value has no axis `{axis}`", self.named_axes(of))
        return axis

    def has_axis(self, value: Math, axis: str) -> bool:
        """While the axes of carried values are being found, a value may not have all of its own yet."""
        if axis not in value.axes and self.expansion.is_lenient:
            self.expansion.doubts += 1
            return True
        return axis in value.axes

    def named_axes(self, value: Math | None) -> str:
        rule = "axes are named, not numbered, as in `sum(x, D)` for `x: T[N, D]`"
        return f"{rule}; this value has [{self.show_axes(value.axes)}]" if value else rule

    def refuse_keyword(self, keyword: ast.keyword, help: str) -> NoReturn:
        if keyword.arg in ("axis", "axes", "dim", "keepdims", "keepdim"):
            raise self.code.fault(keyword, f"there is no `{keyword.arg}=`", self.named_axes(None))
        raise self.code.fault(keyword, f"unexpected keyword `{keyword.arg or '**'}`", help)

    def check_call(self, node: ast.Call, usage: str, least: int, most: float, keywords: tuple[str, ...] = ()) -> None:
        for keyword in node.keywords:
            if keyword.arg not in keywords:
                self.refuse_keyword(keyword, f"the form is `{usage}`")
        if not least <= len(node.args) <= most:
            wanted = f"{'at least ' if most == math.inf else ''}{least} {'argument' if least == 1 else 'arguments'}"
            message = f"`{usage.partition('(')[0]}` takes {wanted}, but got {len(node.args)}"
            raise self.code.fault(node, message, f"the form is `{usage}`")

    def _call(self, node: ast.Call, function: str) -> Math:
        if function in self.functions:
            if isinstance(result := self._expand(node, function), list):
                help = f"name each: `a, b = {function}(...)`"
                raise self.code.fault(node, f"`{function}` gives several values", help)
            return result
        if primitive := FUNCTIONS.get(function):
            self.check_call(
                node, f"{function}({', '.join('abc'[: primitive.arity])})", primitive.arity, primitive.arity
            )
            return self.apply(node, node.args, lambda args: rules.pointwise(primitive, args))
        if function in BUILTINS:
            return BUILTINS[function](self, node, function)
        help = help_for_unknown(function, [*FUNCTIONS, *BUILTINS, *self.functions])
        if any(isinstance(each, ast.FunctionDef) and each.name == function for each in ast.walk(self.code.tree)):
            help = "move its `def` above this line"
        raise self.code.fault(node.func, f"unknown function `{function}`", help)

    def _subscript(self, node: ast.Subscript) -> Math:
        if not (step := self.step_in(node)):
            raise self.code.fault(node, *REFUSED[ast.Subscript])
        attribute = self.op.attribute(self.resolve(node.value)) if isinstance(node.value, ast.Name) else None
        if attribute and attribute.type in ("ints", "floats"):
            return Item(attribute.name, step, "int" if attribute.type == "ints" else "float")
        source = self.value(node.value)
        if not self.has_axis(source, step.axis):
            message = f"this value has no axis `{code_name(step.axis)}`, which the loop runs along"
            raise self.code.fault(node.value, message, "if it is the same in every step, leave the subscript out")
        return rules.take(source, {step.axis: step}, None)

    def step_in(self, node: ast.Subscript) -> Step | None:
        """The loop variable that a subscript is. None if it has none in it."""
        names = [part for part in ast.walk(node.slice) if isinstance(part, ast.Name)]
        steps = [step for name in names if isinstance(step := self.values.get(self.resolve(name)), Step)]
        if steps and not isinstance(node.slice, ast.Name):
            help = f"read another position with `take(x, {code_name(steps[0].axis)}=t - 1, fill=0)`"
            raise self.code.fault(node.slice, "a subscript is exactly one loop variable", help)
        return steps[0] if steps else None
