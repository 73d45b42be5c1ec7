"""Every use of a part of torch or onnxscript that is not public. Check this file first after upgrading either."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch

Undo = Callable[[], None]


def destroy(library: torch.library.Library) -> None:
    """Removes a library's ops now, and not when it is collected."""
    library._destroy()


def schema_of(overload: Any) -> Any:
    return overload._schema


def schema_of_node(node: Any) -> Any:
    return torch._C.parse_schema(node.schema())


def is_surely(condition: Any) -> bool:
    """Decides a condition on symbolic sizes without adding a guard, which would narrow an export's dynamic shapes."""
    if isinstance(condition, bool):
        return condition
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(condition)


def traced_list(value: Any) -> list[Any]:
    """The tensors of a list in a TorchScript graph."""
    return list(value.node().inputs())


def traced_constant(value: Any) -> Any:
    """The Python value of a TorchScript graph's constant. Raises ValueError if it is computed."""
    node = value.node()
    if node.mustBeNone():
        return None
    if node.kind() == "prim::ListConstruct":
        return [traced_constant(item) for item in node.inputs()]
    if node.kind() not in ("onnx::Constant", "prim::Constant"):
        raise ValueError("it is computed from the inputs, and an attribute must be a constant")
    constant = getattr(node, node.kindOf("value"))("value")
    return constant.tolist() if isinstance(constant, torch.Tensor) else constant


def set_attribute(node: Any, name: str, setter: str, value: Any) -> None:
    """`Graph.op` can write neither an empty list nor an attribute of some names."""
    getattr(node, f"{setter}_")(name, value)


def add_symbolic(name: str, make: Callable[[Any], Callable[..., Any]], opsets: Iterable[int]) -> Undo:
    """Registers `make(previous symbolic)` with the TorchScript exporter.

    The public way to unregister would drop a symbolic that someone else had registered, and leaves an empty entry
    that breaks later error messages.
    """
    from torch.onnx._internal.torchscript_exporter.registration import registry

    group = registry.get_function_group(name)
    displaced = dict(group._functions._overrides) if group else {}
    ours = {opset: make(group.get(opset) if group else None) for opset in opsets}
    for opset, symbolic in ours.items():
        torch.onnx.register_custom_op_symbolic(name, symbolic, opset)

    def undo() -> None:
        functions = registry._registry[name]._functions
        for opset, symbolic in ours.items():
            if functions.get(opset) is symbolic:
                torch.onnx.unregister_custom_op_symbolic(name, opset)
                if opset in displaced:
                    torch.onnx.register_custom_op_symbolic(name, displaced[opset], opset)
        if not functions:
            del registry._registry[name]

    return undo


def add_translation(name: str, function: Callable[..., Any]) -> Undo:
    """Registers a translation with the dynamo exporter for every later export, which torch has no call for."""
    from onnxscript.function_libs.torch_lib import ops, registration  # noqa: F401

    own = registration.Registry()
    traced = registration.torch_op(name, registry=own, trace_only=True)(function)
    entries = registration.default_registry._registry
    overloads = entries.setdefault(name, registration.OverloadedFunction(name)).overloads
    overloads.insert(0, traced)

    def undo() -> None:
        overloads.remove(traced)
        if not overloads and not entries[name].complex:
            del entries[name]

    return undo
