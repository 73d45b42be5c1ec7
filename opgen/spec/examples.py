"""Reads an op's `examples`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from opgen.errors import Fault, Report, suggest
from opgen.spec import values
from opgen.spec.attributes import read_array, read_value
from opgen.spec.keys import EXAMPLE_KEYS
from opgen.spec.model import Array, Attribute, Example, Op, Tensor
from opgen.spec.yaml_tree import Mapping, Node

Declared = TypeVar("Declared", Tensor, Attribute)


def read_example(node: Node, op: Op, report: Report) -> Example:
    body = values.fields(node, "an example", EXAMPLE_KEYS, report)

    def arrays(tensor: Tensor, written: Node) -> Array | tuple[Array, ...]:
        what, dtypes = f"the example's `{tensor.name}`", op.dtypes_of(tensor)
        if tensor.variadic:
            return tuple(read_array(item, what, dtypes) for item in values.items(written, f"`{tensor.name}`"))
        return read_array(written, what, dtypes)

    inputs = {tensor.name: arrays(tensor, written) for tensor, written in _given(body, "inputs", op.inputs)}
    attributes = {
        attribute.name: read_value(attribute, written, f"the example's `{attribute.name}`")
        for attribute, written in _given(body, "attributes", op.attributes)
    }
    outputs = {tensor.name: arrays(tensor, written) for tensor, written in _given(body, "outputs", op.outputs)}

    missing = [f"input `{tensor.name}`" for tensor in op.inputs if not tensor.omittable and not inputs.get(tensor.name)]
    missing += [f"attribute `{each.name}`" for each in op.attributes if each.required and each.name not in attributes]
    if missing or not outputs:
        raise Fault(f"this example lacks {', '.join(missing) or 'an expected output'}", body.span)
    return Example(inputs, attributes, outputs, body.span)


def _given(body: Mapping, section: str, declared: Sequence[Declared]) -> list[tuple[Declared, Node]]:
    """What the example gives for one section, in the op's own order."""
    names = [each.name for each in declared]
    written = {}
    for key, node in values.entries(body.get(section), f"an example's `{section}`"):
        if key.value not in names:
            raise Fault(f"`{key.value}` is not one of this op's {section}", key.span, suggest(key.value, names))
        written[key.value] = node
    return [(each, written[each.name]) for each in declared if each.name in written]
