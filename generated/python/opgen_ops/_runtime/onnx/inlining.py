"""Writes out the calls of model-local functions that hold a custom op, through which ONNX Runtime infers no types.

It works on onnx's messages and on those of `protos`.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from typing import Any

from .protos import all_graphs, all_nodes, every_node, subgraphs

FunctionKey = tuple[str, str, str]


def called_key(node: Any) -> FunctionKey:
    return node.domain, node.op_type, node.overload


def functions_with_custom_ops(model: Any, is_custom: Callable[[Any], bool]) -> dict[FunctionKey, Any]:
    """Those that reach such a node, through other functions or not. `is_custom` wins over a function of that name."""
    remaining = {(each.domain, each.name, each.overload): each for each in model.functions}
    found: dict[FunctionKey, Any] = {}

    def reaches(function: Any) -> bool:
        return any(is_custom(node) or called_key(node) in found for node in all_nodes(function.node))

    while keys := [key for key, function in remaining.items() if reaches(function)]:
        found |= {key: remaining.pop(key) for key in keys}
    return found


def inline(model: Any, is_custom: Callable[[Any], bool]) -> list[str]:
    """Changes `model`, and returns the names of the functions that are gone from it."""
    functions = functions_with_custom_ops(model, is_custom)
    if not functions:
        return []
    _Inliner(model, functions, is_custom).graph(model.graph, ())
    imported = {_plain(entry.domain) for entry in model.opset_import}
    for entry in (entry for function in functions.values() for entry in function.opset_import):
        if _plain(entry.domain) not in imported:
            imported.add(_plain(entry.domain))
            model.opset_import.append(entry)
    names = [name for _, name, _ in functions]
    for position, function in reversed(list(enumerate(model.functions))):
        if (function.domain, function.name, function.overload) in functions:
            del model.functions[position]
    return names


def _plain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def _named_parts(graph: Any) -> list[Any]:
    values = (sparse.values for sparse in graph.sparse_initializer)
    return [*graph.input, *graph.output, *graph.value_info, *graph.initializer, *values]


class _Inliner:
    def __init__(self, model: Any, functions: dict[FunctionKey, Any], is_custom: Callable[[Any], bool]) -> None:
        self._functions, self._is_custom = functions, is_custom
        self._taken = {name for node in every_node(model) for name in (node.name, *node.output)}
        self._taken.update(part.name for graph in all_graphs(model) for part in _named_parts(graph))
        self._numbers = itertools.count(2)

    def _fresh(self, name: str) -> str:
        candidate = name
        while candidate in self._taken:
            candidate = f"{name}_{next(self._numbers)}"
        self._taken.add(candidate)
        return candidate

    def graph(self, graph: Any, callers: tuple[FunctionKey, ...]) -> None:
        nodes = self._nodes(graph.node, callers)
        del graph.node[:]
        graph.node.extend(nodes)

    def _nodes(self, nodes: Any, callers: tuple[FunctionKey, ...]) -> list[Any]:
        written = []
        for node in nodes:
            key = called_key(node)
            if key not in self._functions or self._is_custom(node):
                for graph in subgraphs(node):
                    self.graph(graph, callers)
                written.append(node)
            elif key in callers:
                raise ValueError(f"the function `{node.op_type}` calls itself")
            else:
                written += self._nodes(self._body(node, self._functions[key]), (*callers, key))
        return written

    def _body(self, call: Any, function: Any) -> list[Any]:
        """The function's nodes, with the call's names and attributes."""
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            raise ValueError(f"a call of the function `{function.name}` has more inputs or outputs than it takes")
        prefix = call.name or function.name
        names: dict[str, str] = {"": "", **dict(itertools.zip_longest(function.input, call.input, fillvalue=""))}

        def renamed(name: str) -> str:
            if name not in names:
                names[name] = self._fresh(f"{prefix}/{name}")
            return names[name]

        # A function may return an input, or one value twice.
        copies = []
        for formal, actual in zip(function.output, call.output, strict=False):
            if actual and names.setdefault(formal, actual) != actual:
                copies.append(type(call)(op_type="Identity", input=[names[formal]], output=[actual]))
        body = [copy.deepcopy(node) for node in function.node]
        values = {each.name: each for each in [*function.attribute_proto, *call.attribute]}
        # Listed first, since a graph that the call passes as an attribute keeps the caller's names.
        for node in list(all_nodes(body)):
            node.input[:] = [renamed(name) for name in node.input]
            node.output[:] = [renamed(name) for name in node.output]
            if node.name:
                node.name = self._fresh(f"{prefix}/{node.name}")
            for part in (part for graph in subgraphs(node) for part in _named_parts(graph)):
                part.name = renamed(part.name)
            bind_attributes(node, values)
        return body + copies


def bind_attributes(node: Any, values: dict[str, Any]) -> None:
    """Replaces each reference to a function's attribute by its value, and drops one that has none."""
    for position, attribute in reversed(list(enumerate(node.attribute))):
        if attribute.ref_attr_name in values:
            name = attribute.name
            attribute.CopyFrom(values[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[position]
