"""Writes an ONNX `Loop`, whose body is a graph of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from onnx import ValueInfoProto, helper

from .graph import OnnxGraph, Wire
from .nodes import element_type


class BodyGraph(OnnxGraph):
    """A node that reads nothing of the step goes to the enclosing graph, and so runs once."""

    def __init__(self, outer: OnnxGraph) -> None:
        super().__init__(f"{outer.prefix}{len(outer.nodes)}_")
        self._outer = outer

    def node(self, op_type: str, *inputs: Any, dtype: str | None = None, **attributes: Any) -> Wire:
        is_own = any(isinstance(each, Wire) and each.name.startswith(self.prefix) for each in inputs)
        write = super().node if is_own else self._outer.node
        return write(op_type, *inputs, dtype=dtype, **attributes)

    def copy(self, wire: Wire, name: str) -> Wire:
        """Each output of a body needs a node of its own, within it."""
        self.nodes.append(helper.make_node("Identity", [wire.name], [self.prefix + name]))
        return Wire(self.prefix + name, wire.dtype)


def write_loop(
    outer: OnnxGraph,
    steps: Wire,
    starts: list[Wire],
    advance: Callable[[OnnxGraph, Wire, list[Wire]], tuple[list[Wire], list[Wire]]],
) -> tuple[list[Wire], list[Wire]]:
    """The final values, and each record for all the steps. With no steps, a record's shape is not known."""
    inner = BodyGraph(outer)
    step, going = Wire(f"{inner.prefix}step", "int64"), Wire(f"{inner.prefix}going", "bool")
    carried = [Wire(f"{inner.prefix}state{at}", start.dtype) for at, start in enumerate(starts)]
    nexts, records = advance(inner, step, carried)
    goes_on = inner.copy(going, "goes_on")
    results = [inner.copy(wire, f"result{at}") for at, wire in enumerate([*nexts, *records])]

    def declared(*wires: Wire) -> list[ValueInfoProto]:
        shapes: list[list[int] | None] = [[] if wire in (step, going, goes_on) else None for wire in wires]
        return list(
            map(helper.make_tensor_value_info, (w.name for w in wires), (element_type(w.dtype) for w in wires), shapes)
        )

    body = helper.make_graph(inner.nodes, "step", declared(step, going, *carried), declared(goes_on, *results))
    inputs = [wire.name for wire in (steps, outer.const(True, "bool"), *starts)]
    made = [Wire(f"{outer.prefix}{len(outer.nodes)}out{at}", wire.dtype) for at, wire in enumerate(results)]
    outer.nodes.append(helper.make_node("Loop", inputs, [wire.name for wire in made], body=body))
    return made[: len(starts)], made[len(starts) :]
