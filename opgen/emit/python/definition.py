"""An op's definition and its math, as the data that the Python runtime interprets."""

from __future__ import annotations

from typing import Any

from opgen.emit.python.math import math_lines
from opgen.emit.python.spelling import literal, tuple_of
from opgen.emit.rendering import render
from opgen.lang.program import Program
from opgen.runtime.python.model.formula_text import formula_text
from opgen.spec.model import Array, Attribute, Axis, Dim, Formula, Group, Op, Tensor


def definition_source(program: Program) -> str:
    op = program.op
    functions = {
        f"_math{number + 1 if len(program.typings) > 1 else ''}": typing
        for number, typing in enumerate(program.typings)
    }
    math = [
        {
            "float_type": program.float_type(combination),
            "function": name,
            "types": ", ".join(f"{variable}={dtype.name}" for variable, dtype in combination.items()),
        }
        for combination in op.combinations
        for name, typing in functions.items()
        if combination in typing.combinations
    ]
    bodies = {
        name: math_lines(op, typing, lambda formula: f"read_formula({', '.join(_formula(op, formula))})")
        for name, typing in functions.items()
    }
    has_scalars = any("read_formula(" in line for lines in bodies.values() for line in lines)
    return render(
        "python/op.py",
        op=op,
        literal=literal,
        imports=_imports(op, has_scalars),
        bodies=bodies,
        inputs=[_tensor(op, each) for each in op.inputs],
        outputs=[_tensor(op, each) for each in op.outputs],
        attributes=map(_attribute, op.attributes),
        dims=[_dim(op, dim) for dim in op.dims],
        requires=[_formula(op, requirement) for requirement in op.requires],
        math=math,
    )


def _imports(op: Op, has_scalars: bool) -> dict[str, list[str]]:
    """From each module of the model, the names that the definition uses."""
    items = [item for tensor in op.tensors for item in tensor.shape]
    formulas = [*op.requires, *(dim.formula for dim in op.dims), *(tensor.count for tensor in op.outputs)]
    uses = {
        "attributes": {
            "Array": any(isinstance(attribute.default, Array) for attribute in op.attributes),
            "Attribute": bool(op.attributes),
        },
        "dtypes": {"dtypes": bool(op.types)},
        "formula_reading": {"read_formula": has_scalars or any(formulas)},
        "op": {"Dim": bool(op.dims), "Math": op.form == "compute", "Op": True, "ShapePlan": True},
        "tensors": {
            "Axis": any(isinstance(item, Axis) for item in items),
            "Group": any(isinstance(item, Group) for item in items),
            "Tensor": True,
        },
    }
    return {module: [name for name, is_used in names.items() if is_used] for module, names in uses.items()}


def _formula(op: Op, formula: Formula) -> list[str]:
    """The arguments of `read_formula`."""
    arguments = [literal(formula_text(formula)), *_keywords(sizes=formula.sizes or None)]
    if types := [f'"{each.name}": "{each.type}"' for each in op.attributes if each.name in formula.attributes]:
        arguments.append(f"attributes={{{', '.join(types)}}}")
    return arguments


def _dim(op: Op, dim: Dim) -> list[str]:
    return [literal(dim.name), f"read_formula({', '.join(_formula(op, dim.formula))})" if dim.formula else "None"]


def _keywords(**fields: Any) -> list[str]:
    return [f"{name}={_value(value)}" for name, value in fields.items() if value is not None]


def _value(value: Any) -> str:
    return f"Array({literal(value.shape)}, {literal(value.values)})" if isinstance(value, Array) else literal(value)


def _item(item: Axis | Group) -> str:
    first = literal(item.factors if isinstance(item, Axis) else item.name)
    return f"{type(item).__name__}({', '.join([first, *_keywords(at=item.at)])})"


def _tensor(op: Op, tensor: Tensor) -> list[str]:
    shape = tuple_of([_item(item) for item in tensor.shape])
    flags = _keywords(
        doc=tensor.doc or None,
        default=tensor.default,
        optional=tensor.optional or None,
        variadic=tensor.variadic or None,
    )
    if tensor.count:
        flags.append(f"count=read_formula({', '.join(_formula(op, tensor.count))})")
    return [literal(tensor.name), literal(tensor.dtype), shape, *flags]


def _attribute(attribute: Attribute) -> list[str]:
    fields = _keywords(
        doc=attribute.doc or None,
        default=attribute.default,
        optional=attribute.optional or None,
        choices=attribute.choices or None,
        min=attribute.min,
        max=attribute.max,
        length=attribute.length,
        dtype=attribute.dtype,
        of=attribute.of,
    )
    return [literal(attribute.name), literal(attribute.type), *fields]
