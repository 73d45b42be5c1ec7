"""A model's main graph: its nodes in order, and who makes and reads each tensor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import onnx
from onnx import helper

from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.onnx import protos

T = TypeVar("T")


@dataclass(eq=False)
class Node:
    proto: onnx.NodeProto
    index: int = 0
    inputs: list[str] = field(init=False)
    outputs: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.inputs, self.outputs = list(self.proto.input), list(self.proto.output)

    @cached_property
    def op(self) -> str:
        """With its domain, unless that is ONNX's."""
        domain, name = self.proto.domain, self.proto.op_type
        return str(name if domain in ("", "ai.onnx") else f"{domain}::{name}")

    @cached_property
    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs may take from outside."""
        graphs = [graph for node in protos.all_nodes([self.proto]) for graph in protos.subgraphs(node)]
        within = [name for graph in graphs for node in graph.node for name in node.input]
        within += [each.name for graph in graphs for each in graph.output]
        return list(dict.fromkeys(filter(None, [*self.inputs, *within])))

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {each.name: helper.get_attribute_value(each) for each in self.proto.attribute}

    @property
    def label(self) -> str:
        return str(self.proto.name or next(filter(None, self.outputs), self.op))


def in_order(roots: Iterable[T], sources: Callable[[T], Iterable[T]]) -> list[T]:
    """All that is reached, sources first."""
    ordered: list[T] = walk(roots, sources)  # type: ignore[type-var]
    return ordered


class Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, graph = model, model.graph
        self.opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 1)
        self.outputs = [each.name for each in graph.output]
        self.initializers = {each.name: each for each in graph.initializer}
        # From IR 4 on, a feed may override an initializer that is also an input.
        self.inputs = [each for each in graph.input if model.ir_version > 3 or each.name not in self.initializers]
        written = [Node(each) for each in graph.node]
        self.producers = {name: node for node in written for name in node.outputs if name}
        live = set(in_order(self.makers_of(self.outputs), self.sources))
        self.nodes = in_order([node for node in written if node in live], self.sources)
        self.consumers: defaultdict[str, list[Node]] = defaultdict(list)
        for index, node in enumerate(self.nodes):
            node.index = index
            for name in node.reads:
                self.consumers[name].append(node)

    def makers_of(self, tensors: Iterable[str]) -> list[Node]:
        return [self.producers[name] for name in tensors if name in self.producers]

    def sources(self, node: Node) -> list[Node]:
        return self.makers_of(node.reads)

    def used_outputs(self, node: Node) -> list[str]:
        return [name for name in node.outputs if name and (self.consumers[name] or name in self.outputs)]

    @cached_property
    def names(self) -> set[str]:
        """Of all tensors and nodes, in subgraphs too."""
        names = {name for node in protos.every_node(self.model) for name in (node.name, *node.input, *node.output)}
        graphs = protos.all_graphs(self.model)
        return names | {each.name for graph in graphs for each in (*graph.input, *graph.initializer, *graph.value_info)}

    def fresh(self, wanted: str) -> str:
        number = len(self.names)
        while (name := f"{wanted}_{number}") in self.names:
            number += 1
        self.names.add(name)
        return name
