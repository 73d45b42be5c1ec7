"""Variants of a model that compute the same, with its nodes inside a function, an `If` or a `Loop`."""

import copy
import itertools

import numpy as np
from onnx import helper, numpy_helper

from opgen.runtime.python.onnx.protos import all_nodes, subgraphs

_numbers = itertools.count()


def _with_body(model, make_nodes):
    """`make_nodes(nodes, results, outer_results, tag)` encloses the nodes. No type of a result is declared."""
    model, tag = copy.deepcopy(model), f"wrap{next(_numbers)}"
    nodes, results = list(copy.deepcopy(model.graph).node), [value.name for value in model.graph.output]
    outer = [f"{tag}_made{position}" for position in range(len(results))]
    enclosed = make_nodes(model, nodes, results, outer, tag)
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(enclosed)
    for value, name in zip(model.graph.output, outer, strict=True):
        value.name = f"{name}_read"
        model.graph.node.append(helper.make_node("Identity", [name], [value.name]))
    return model


def _graph(nodes, inputs, outputs):
    return helper.make_graph(nodes, "body", inputs, list(map(helper.make_empty_tensor_value_info, outputs)))


def _constant(name, value):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(value)))


def in_function(model):
    def make_nodes(model, nodes, results, outer, tag):
        given = list(dict.fromkeys(value.name for value in [*model.graph.input, *model.graph.initializer]))
        model.functions.append(helper.make_function(tag, "Wrapped", given, results, nodes, model.opset_import))
        model.opset_import.append(helper.make_opsetid(tag, 1))
        return [helper.make_node("Wrapped", given, outer, domain=tag)]

    return _with_body(model, make_nodes)


def _renamed(nodes, results, suffix):
    nodes = copy.deepcopy(nodes)
    made = {name for node in all_nodes(nodes) for name in node.output}
    made |= {value.name for node in all_nodes(nodes) for graph in subgraphs(node) for value in graph.input}
    made.discard("")
    for node in all_nodes(nodes):
        for names in (node.input, node.output):
            names[:] = [name + suffix if name in made else name for name in names]
        for value in (value for graph in subgraphs(node) for value in [*graph.input, *graph.output]):
            value.name += suffix
    return nodes, [name + suffix for name in results]


def in_if(model):
    def make_nodes(model, nodes, results, outer, tag):
        other_nodes, other_results = _renamed(nodes, results, f"_{tag}")
        branches = {"then_branch": _graph(nodes, [], results), "else_branch": _graph(other_nodes, [], other_results)}
        # Drawn at random, so that the optimiser keeps both branches.
        return [
            helper.make_node("RandomUniform", [], [f"{tag}_drawn"], shape=[1], low=1.0, high=2.0),
            helper.make_node("Cast", [f"{tag}_drawn"], [f"{tag}_true"], to=9),
            helper.make_node("If", [f"{tag}_true"], outer, **branches),
        ]

    return _with_body(model, make_nodes)


def in_loop(model):
    def make_nodes(model, nodes, results, outer, tag):
        state = [
            helper.make_tensor_value_info(f"{tag}_step", 7, []),
            helper.make_tensor_value_info(f"{tag}_go", 9, []),
        ]
        again = helper.make_node("Identity", [f"{tag}_go"], [f"{tag}_again"])
        stacked = [f"{name}_stacked" for name in outer]
        body = _graph([*nodes, again], state, [f"{tag}_again", *results])
        return [
            _constant(f"{tag}_two", 2),
            *(_constant(f"{tag}_{name}", [value]) for name, value in [("axis", 0), ("start", 1), ("end", 2)]),
            helper.make_node("Loop", [f"{tag}_two", ""], stacked, body=body),
            # ONNX Runtime's Gather copies only the first string of each slice.
            *(helper.make_node("Slice", [each, f"{tag}_start", f"{tag}_end"], [f"{each}_last"]) for each in stacked),
            *(helper.make_node("Squeeze", [f"{name}_stacked_last", f"{tag}_axis"], [name]) for name in outer),
        ]

    return _with_body(model, make_nodes)


def variants(model):
    """Each by name: the model, and it inside every one or two of the wrappers."""
    found = {"plain": model}
    for depth in (1, 2):
        for wrappers in itertools.product([in_function, in_if, in_loop], repeat=depth):
            wrapped = model
            for wrapper in wrappers:
                wrapped = wrapper(wrapped)
            found[", ".join(wrapper.__name__ for wrapper in wrappers)] = wrapped
    return found
