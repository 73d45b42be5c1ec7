"""An op's signature and shape rule, as the constant data that the host code interprets."""

from __future__ import annotations

from typing import Any

from opgen.emit.cpp import spelling
from opgen.emit.cpp.wrapping import wrapped
from opgen.emit.rendering import render
from opgen.naming import Namer
from opgen.runtime.python.model.dtypes import ONNX_CODES
from opgen.runtime.python.model.formula_text import formula_text
from opgen.runtime.python.sessions.mistaken_names import ALIASED_NAMES
from opgen.spec.model import ELLIPSIS, Array, Attribute, Axis, Formula, Group, Op, Tensor


def definition_source(op: Op) -> str:
    tables = _Tables(op)
    source = render(
        "cpp/definition.cc",
        op=op,
        has_alias=op.name in ALIASED_NAMES,
        string=spelling.string,
        inputs=[tables.tensor(tensor) for tensor in op.inputs],
        outputs=[tables.tensor(tensor) for tensor in op.outputs],
        attributes=[tables.attribute(attribute) for attribute in op.attributes],
        sizes=[tables.size(name) for name in op.sizes],
        positions=[names for names in tables.positions if names],
        placing=[_input(op.inputs[position]) for position in op.plan.placing],
        steps=[tables.step(step) for step in op.plan.steps],
        requirements=[tables.formula(requirement) for requirement in op.requires],
        signatures=[
            [spelling.dtype_constant(tensor.dtype_in(combination).name) for tensor in op.tensors]
            + [spelling.dtype_constant(combination[variable].name) for variable in op.choosers]
            for combination in op.combinations
        ],
        constants=tables.constants,
    )
    return wrapped(source)


def _input(tensor: Tensor) -> str:
    return f"kInput_{tensor.name}"


def _attribute(name: str) -> str:
    return f"kAttribute_{name}"


def _size(name: str) -> str:
    return "kEllipsis" if name == ELLIPSIS else f"kSize_{name}"


class _Tables:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.attributes = {attribute.name: attribute for attribute in op.attributes}
        self.positions = [
            list(map(_input, op.inputs)),
            list(map(_attribute, self.attributes)),
            list(map(_size, op.sizes)),
        ]
        """The names for positions in the definition's lists."""
        self.constants: list[dict[str, Any]] = []
        """The arrays behind list and tensor defaults."""

    def tensor(self, tensor: Tensor) -> dict[str, Any]:
        presence = "variadic" if tensor.variadic else "optional" if tensor.omittable else "required"
        return {
            "name": tensor.name,
            "text": tensor.type_text,
            "presence": presence,
            "count": tensor.count and self.formula(tensor.count),
            "axes": [self._item(item) for item in tensor.shape],
        }

    def _item(self, item: Axis | Group) -> str:
        fields = [spelling.string(item.text)]
        if isinstance(item, Group):
            fields += ["{}", _size(item.name)]
        else:
            factors = (
                f"fixed_factor({each})" if isinstance(each, int) else f"{{{_size(each)}}}" for each in item.factors
            )
            fields.append(f"{{{', '.join(factors)}}}")
            if item.at:
                fields.append("/* group */ kNone")
        if item.at:
            fields.append(_attribute(item.at))
        return f"{{{', '.join(fields)}}}"

    def step(self, step: tuple[int, int] | str) -> dict[str, Any]:
        if isinstance(step, str):
            return {"input": "kNone", "item": _size(step), "text": "by its formula"}
        tensor, place = self.op.inputs[step[0]], step[1]
        return {"input": _input(tensor), "item": place, "text": tensor.shape[place].text}

    def size(self, name: str) -> dict[str, Any]:
        formula = self.op.size_formulas.get(name)
        if name == ELLIPSIS:
            origin = "broadcast" if self.op.form == "compute" else "equal_batch"
        elif name in self.attributes:
            origin = "attribute"
        elif formula:
            origin = "alias" if formula.op == "size" else "formula"
        else:
            origin = "dynamic" if name in self.op.dynamic else "input"
        return {"name": name, "origin": origin, "formula": formula and self.formula(formula)}

    def formula(self, formula: Formula) -> dict[str, Any]:
        namer = Namer(lambda name: spelling.is_reserved(name) or any(name in names for names in self.positions))
        names = {name: namer.fresh(name) for name in (*formula.sizes, *formula.attributes)}
        variables = [("int64_t", names[name], f"sizes[{_size(name)}]") for name in formula.sizes]
        for attribute in (self.attributes[name] for name in formula.attributes):
            value = spelling.attribute_value(attribute, f"attributes[{_attribute(attribute.name)}]")
            variables.append((spelling.ATTRIBUTES[attribute.type][0], names[attribute.name], value))
        return {
            "text": formula_text(formula),
            "sizes": [_size(name) for name in formula.sizes],
            "attributes": [_attribute(name) for name in formula.attributes],
            "variables": variables,
            "code": spelling.formula(formula, names.__getitem__),
        }

    def attribute(self, attribute: Attribute) -> dict[str, Any]:
        _, member, kind = spelling.ATTRIBUTES[attribute.type]
        element = "value." + {"integers": "integer", "reals": "real", "texts": "text"}.get(member, member)

        def compared(operator: str, bound: Any) -> str:
            return f"{element} {operator} {spelling.literal(ONNX_CODES[bound] if attribute.of else bound, 'float')}"

        choices = attribute.choices or ((0, 1) if attribute.type == "bool" else ())
        bounds = [
            compared(operator, bound)
            for operator, bound in ((">=", attribute.min), ("<=", attribute.max))
            if bound is not None
        ]
        return {
            "name": attribute.name,
            "kind": kind,
            "member": member,
            "default": None if attribute.required else self._default(attribute),
            "expected": attribute.expectation,
            "tests": [compared("==", choice) for choice in choices] or bounds,
            "joiner": "||" if choices else "&&",
            "length": "kNone" if attribute.length is None else attribute.length,
            "dtype": spelling.dtype_constant(attribute.dtype or "undefined"),
            "chooses": len(self.op.tensors) + list(self.op.choosers).index(attribute.of) if attribute.of else None,
        }

    def _default(self, attribute: Attribute) -> str:
        value = attribute.default
        if isinstance(value, Array):
            assert attribute.dtype
            element = "std::string_view" if attribute.dtype == "string" else spelling.element_type(attribute.dtype)
            data = self._constant(element, [f"{element}({spelling.literal(each)})" for each in value.values])
            shape = self._constant("int64_t", list(map(str, value.shape)))
            return f"{{true, {f'const_cast<{element}*>({data})' if value.values else 'nullptr'}, {shape}}}"
        if isinstance(value, tuple):
            element = {"floats": "float", "strings": "std::string_view"}.get(attribute.type, "int64_t")
            return self._constant(element, [spelling.literal(each, "float") for each in value])
        return spelling.literal(ONNX_CODES[value] if attribute.of else value, "float")

    def _constant(self, element: str, values: list[str]) -> str:
        if not values:
            return "{}"
        self.constants.append({"type": element, "name": f"kDefault{len(self.constants)}", "elements": values})
        return str(self.constants[-1]["name"])
