"""What `ops.session` works around in a valid model, and a plain session that has the library does not."""

from __future__ import annotations

from collections.abc import Iterator

import onnx

from opgen.models.known_ops import KnownOps, qualified
from opgen.models.survey import FIX, imported
from opgen.runtime.python.onnx.inlining import called_key, functions_with_custom_ops
from opgen.runtime.python.onnx.protos import all_graphs, all_nodes, every_node, subgraphs
from opgen.runtime.python.sessions import chosen_dtypes
from opgen.runtime.python.sessions.mistaken_names import mistaken_among


def warnings(model: onnx.ModelProto, known: KnownOps) -> Iterator[str]:
    for name in untyped_calls(model, known):
        yield (
            f"ONNX Runtime infers no types through the custom op in function `{name}`, so a plain session may not "
            f"load this model; `ops.session` does, and {FIX} writes the function's nodes out"
        )
    for _, name, _ in chosen_dtypes.undeclared(model, known.definition):
        yield (
            f"an attribute chooses the dtype of '{name}', which a plain session infers only where the ranks are "
            f"known; `ops.session` and {FIX} declare it"
        )
    for domain in known.shared_domains():
        if (opset := imported(model).get(domain, 1)) > 1:
            yield (
                f"at opset {opset} of `{domain}`, a plain session finds none of ONNX Runtime's own ops there; "
                f"`ops.session` and {FIX} import opset 1"
            )
    custom = ((node.domain, node.op_type) for node in every_node(model) if known.is_custom(node))
    mistaken = mistaken_among(node.op_type for node in every_node(model))
    for domain, name in dict.fromkeys(custom):
        if name in mistaken:
            yield (
                f"a plain session can take `{qualified(domain, name)}` for ONNX Runtime's own `{name}`, and "
                f"{mistaken[name]}; rename the op, or open the model with `ops.session`"
            )


def untyped_calls(model: onnx.ModelProto, known: KnownOps) -> list[str]:
    """The functions with a result that comes from a custom op, and whose type a call does not declare."""
    functions = functions_with_custom_ops(model, known.is_custom)
    untyped: dict[tuple[str, str, str], set[int]] = {}
    # Callees come first.
    for key, function in functions.items():
        names: set[str] = set()
        for node in function.node:
            inner = list(all_nodes([node]))
            reads_untyped = any(name in names for each in inner for name in each.input) and node.op_type != "Cast"
            if _declares_its_results(node):
                continue
            if reads_untyped or any(known.is_custom(each) or untyped.get(called_key(each)) for each in inner):
                names.update(node.output)
        untyped[key] = {position for position, name in enumerate(function.output) if name in names}
    declared = {
        value.name
        for graph in all_graphs(model)
        for value in [*graph.value_info, *graph.output]
        if value.type.WhichOneof("value")
    }
    called_inside = [node for function in functions.values() for node in all_nodes(function.node)]
    calls = [(node, declared) for node in all_nodes(model.graph.node)] + [(node, set()) for node in called_inside]
    return sorted(
        {
            node.op_type
            for node, typed in calls
            for position, name in enumerate(node.output)
            if name
            and name not in typed
            and position in untyped.get(called_key(node), ())
            and not known.is_custom(node)
        }
    )


def _declares_its_results(node: onnx.NodeProto) -> bool:
    results = [value for graph in subgraphs(node) for value in graph.output]
    return bool(results) and all(value.type.WhichOneof("value") for value in results)
