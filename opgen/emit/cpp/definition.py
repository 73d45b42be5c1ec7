"""An op's signature and shape rule, as the constant data that the host code interprets."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opgen.emit.cpp import spelling
from opgen.emit.formula_text import formula_text
from opgen.emit.limits_text import expectation
from opgen.emit.rendering import render
from opgen.naming import Namer
from opgen.runtime.python.mistaken_names import ALIASED_NAMES
from opgen.spec.model import ELLIPSIS, Array, Attribute, Axis, Formula, Group, Op, Tensor


def definition_source(op: Op) -> str:
    tables = _Tables(op)
    return render(
        "cpp/definition.cc",
        op=op,
        has_alias=op.name in ALIASED_NAMES,
        string=spelling.string,
        inputs=[tables.tensor(tensor) for tensor in op.inputs],
        outputs=[tables.tensor(tensor) for tensor in op.outputs],
        attributes=[tables.attribute(attribute) for attribute in op.attributes],
        sizes=[tables.size(name) for name in op.sizes],
        steps=[("kNone", op.sizes.index(step)) if isinstance(step, str) else step for step in op.plan.steps],
        requirements=[tables.formula(requirement) for requirement in op.requires],
        signatures=[
            [spelling.dtype_constant(tensor.dtype_in(combination).name) for tensor in op.tensors]
            for combination in op.combinations
        ],
        constants=tables.constants,
    )


class _Tables:
    def __init__(self, op: Op) -> None:
        self.op = op
        self.attribute_names = [attribute.name for attribute in op.attributes]
        self.constants: list[dict[str, Any]] = []
        """The arrays behind list and tensor defaults."""

    def tensor(self, tensor: Tensor) -> dict[str, Any]:
        presence = "variadic" if tensor.variadic else "optional" if tensor.omittable else "required"
        return {
            "name": tensor.name,
            "text": tensor.type_text,
            "presence": presence,
            "axes": map(self._item, tensor.shape),
        }

    def _item(self, item: Axis | Group) -> str:
        fields = [spelling.string(str(replace(item, at=None)))]
        if isinstance(item, Group):
            fields += ["{}", str(self.op.sizes.index(item.name))]
        else:
            factors = (
                f"kNone, {factor}" if isinstance(factor, int) else self.op.sizes.index(factor)
                for factor in item.factors
            )
            fields += ["{" + ", ".join(f"{{{factor}}}" for factor in factors) + "}", *(["kNone"] if item.at else [])]
        return "{" + ", ".join([*fields, *([str(self.attribute_names.index(item.at))] if item.at else [])]) + "}"

    def size(self, name: str) -> dict[str, Any]:
        formula = next((dim.formula for dim in self.op.dims if dim.name == name), None)
        if name == ELLIPSIS:
            origin = "broadcast" if self.op.form == "compute" else "equal_batch"
        elif name in self.attribute_names:
            origin, formula = "attribute", Formula("attribute", "int", value=name)
        elif formula:
            origin = "alias" if formula.op == "size" else "formula"
        else:
            origin = "dynamic" if name in self.op.dynamic else "input"
        return {"name": name, "origin": origin, "formula": formula and self.formula(formula)}

    def formula(self, formula: Formula) -> dict[str, Any]:
        namer = Namer(spelling.is_reserved)
        names = {name: namer.fresh(name) for name in (*formula.sizes, *formula.attributes)}
        variables = [("int64_t", names[name], f"sizes[{self.op.sizes.index(name)}]") for name in formula.sizes]
        for index in map(self.attribute_names.index, formula.attributes):
            attribute = self.op.attributes[index]
            value = spelling.attribute_value(attribute, f"attributes[{index}]")
            variables.append((spelling.ATTRIBUTES[attribute.type][0], names[attribute.name], value))
        return {
            "text": formula_text(formula),
            "sizes": [self.op.sizes.index(name) for name in formula.sizes],
            "attributes": [self.attribute_names.index(name) for name in formula.attributes],
            "variables": variables,
            "code": spelling.formula(formula, names.__getitem__),
        }

    def attribute(self, attribute: Attribute) -> dict[str, Any]:
        _, member, kind = spelling.ATTRIBUTES[attribute.type]
        element = "value." + {"integers": "integer", "reals": "real"}.get(member, member)

        def compared(operator: str, bound: Any) -> str:
            return f"{element} {operator} {spelling.literal(bound, 'float')}"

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
            "expected": expectation(attribute),
            "test": " || ".join(compared("==", choice) for choice in choices) or " && ".join(bounds),
            "length": "kNone" if attribute.length is None else attribute.length,
            "dtype": spelling.dtype_constant(attribute.dtype or "undefined"),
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
            element = "float" if attribute.type == "floats" else "int64_t"
            return self._constant(element, [spelling.literal(each, "float") for each in value])
        return spelling.literal(value, "float")

    def _constant(self, element: str, values: list[str]) -> str:
        if not values:
            return "{}"
        self.constants.append({"type": element, "name": f"kDefault{len(self.constants)}", "elements": values})
        return str(self.constants[-1]["name"])
