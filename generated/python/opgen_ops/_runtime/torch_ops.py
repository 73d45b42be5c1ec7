"""Registers a package's ops with torch: kernel, fake, gradient and autocast rule."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from . import attributes, torch_form, torch_gradients, torch_private
from .definition import Op, Package, Signature
from .shapes import ShapeRule, Sizes
from .torch_kernel import Kernel, OpError

_SCHEMA_TYPES = {"string": "str", "ints": "int[]", "floats": "float[]", "strings": "str[]"}
_AUTOCAST_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA", "xpu": "AutocastXPU", "mps": "AutocastMPS"}
_MOST_KERNELS = 256


def has_torch_form(op: Op) -> bool:
    """Torch has no string tensors."""
    only_strings = any(op.dtypes_of(tensor) == ["string"] for tensor in op.inputs + op.outputs)
    return not only_strings and all(attribute.dtype != "string" for attribute in op.attributes)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


@contextlib.contextmanager
def _as_op_error() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise OpError(str(error)) from None


def schema(op: Op) -> str:
    """An attribute that has a default is optional, and None stands for that default."""
    arguments = []
    for position, tensor in enumerate(op.inputs):
        may_be_left_off = all(later.omittable for later in op.inputs[position:])
        kind = "Tensor[]" if tensor.variadic else "Tensor?" if tensor.omittable else "Tensor"
        arguments.append(f"{kind} {tensor.parameter}{'=None' * may_be_left_off}")
    arguments += ["*"] * bool(op.attributes)
    for attribute in op.attributes:
        kinds = {attribute.parameter: _SCHEMA_TYPES.get(attribute.type, attribute.type)}
        if attribute.type == "tensor":
            kinds = {
                attribute.parameter: "float[]" if "float" in attribute.dtype else "int[]",
                f"_{attribute.parameter}_shape": "int[]",
            }
        arguments += [
            f"{kind} {name}" if attribute.required else f"{kind}? {name}=None" for name, kind in kinds.items()
        ]
    results = "Tensor" if len(op.outputs) == 1 else f"({', '.join(['Tensor'] * len(op.outputs))})"
    return f"{op.function}({', '.join(arguments)}) -> {results}"


def flat_inputs(op: Op, arguments: Sequence[Any]) -> list[Any]:
    """One for each input, and for each tensor of a variadic. The dispatcher drops trailing defaults."""
    if op.inputs and op.inputs[-1].variadic:
        return [*arguments[:-1], *(arguments[-1] or [None])]
    return [*arguments, *[None] * (len(op.inputs) - len(arguments))]


def attribute_values(op: Op, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Checked, from the keywords of the op's schema."""
    given = {attribute.name: keywords.get(attribute.parameter) for attribute in op.attributes}
    for attribute in op.attributes:
        if attribute.type == "tensor" and given[attribute.name] is not None:
            import numpy as np

            given[attribute.name] = np.reshape(given[attribute.name], keywords[f"_{attribute.parameter}_shape"])
    with _as_op_error():
        return attributes.resolve(op, given)


class _PlaceholderSizes(Sizes):
    def dynamic(self) -> int:
        return 1


class TorchOp:
    def __init__(self, package: Package, op: Op, library: torch.library.Library) -> None:
        self.package, self.op = package, op
        self._kernels: dict[Any, Kernel] = {}
        name = f"{package.name}::{op.function}"
        library.define(schema(op))
        library.impl(op.function, self._run, "CompositeExplicitAutograd")
        torch.library.register_fake(name, self._fake, lib=library)
        torch.library.register_autograd(name, self._backward, setup_context=self._save, lib=library)
        for device, key in _AUTOCAST_KEYS.items():
            library.impl(op.function, functools.partial(self._autocast, device), key)

    @property
    def overload(self) -> Any:
        return getattr(getattr(torch.ops, self.package.name), self.op.function).default

    def _signature(self, inputs: Sequence[Any]) -> Signature:
        with _as_op_error():
            return self.op.signature_for(None if tensor is None else dtype_name(tensor.dtype) for tensor in inputs)

    def _run(self, /, *arguments: Any, **keywords: Any) -> Any:
        inputs = flat_inputs(self.op, arguments)
        # By repr, -0.0 is not 0.0 and a list can be a key.
        key = (
            keywords and repr(keywords) or "",
            *[tensor is None or tensor.is_cpu and tensor.dtype for tensor in inputs],
        )
        kernel = self._kernels.get(key)
        outputs = kernel(inputs) if kernel else self._run_unprepared(key, inputs, keywords)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run_unprepared(self, key: Any, inputs: list[Any], keywords: Mapping[str, Any]) -> list[Any]:
        op = self.op
        if op.form == "external" and torch.onnx.is_in_onnx_export():
            # The TorchScript exporter runs the module, but keeps only the shapes.
            outputs = self._empty_outputs(inputs, keywords, _PlaceholderSizes())
            return [output.zero_() for output in outputs]
        if op.form == "external":
            raise OpError(
                f"{op.name} is external: its kernel belongs to whoever provides {op.domain}::{op.name}, so it cannot run in "
                "torch. Export the model, and run that in ONNX Runtime"
            )
        signature, values = self._signature(inputs), attribute_values(op, keywords)
        if device := next((tensor.device for tensor in inputs if tensor is not None and not tensor.is_cpu), None):
            if op.form != "compute":
                raise OpError(f"{op.name} has a C++ body, which runs on the CPU only, but an input is on {device}")
            with _as_op_error():
                return torch_form.compute(op, signature, inputs, values)
        if len(self._kernels) >= _MOST_KERNELS:
            self._kernels.clear()
        kernel = self._kernels[key] = Kernel(self.package, op, signature, values)
        return kernel(inputs)

    def _fake(self, /, *arguments: Any, **keywords: Any) -> Any:
        outputs = self._empty_outputs(flat_inputs(self.op, arguments), keywords, torch_form.TorchSizes())
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _empty_outputs(self, inputs: list[Any], keywords: Mapping[str, Any], sizes: Sizes) -> list[torch.Tensor]:
        op = self.op
        signature, values = self._signature(inputs), attribute_values(op, keywords)
        with _as_op_error():
            rule = ShapeRule(op, [None if tensor is None else tuple(tensor.shape) for tensor in inputs], values, sizes)
        device = next((tensor.device for tensor in inputs if tensor is not None), "cpu")
        outputs = []
        for tensor in op.outputs:
            if (shape := rule.shape_of(tensor)) is None:
                raise OpError(f"{op.name}: the rank of output '{tensor.name}' is dynamic, which torch cannot trace")
            outputs.append(torch.empty(shape, dtype=getattr(torch, signature.dtype(tensor)), device=device))
        return outputs

    def _save(
        self, ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: Mapping[str, Any] | None = None
    ) -> None:
        if self.op.form == "compute":
            ctx.save_for_backward(*inputs)
            ctx.keywords = keyword_only_inputs or {}
            ctx.set_materialize_grads(False)

    def _backward(self, ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        op = self.op
        if op.form != "compute":
            raise OpError(
                f"{op.name} has no gradient, since only a `compute` op's math can be differentiated; detach its inputs"
            )
        inputs = flat_inputs(op, ctx.saved_tensors)
        gradients = torch_gradients.gradients(
            op, self._signature(inputs), inputs, attribute_values(op, ctx.keywords), upstream, ctx.needs_input_grad
        )
        return tuple(gradients[: len(ctx.needs_input_grad)])

    def _autocast(self, device: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Brings the floats of each type variable to the narrowest dtype that holds them all and has a kernel."""
        op, inputs = self.op, flat_inputs(self.op, arguments)
        floats = [
            (position, op.input_at(position))
            for position, tensor in enumerate(inputs)
            if tensor is not None and tensor.is_floating_point()
        ]
        for position, declared in floats:
            peers = [inputs[other].dtype for other, each in floats if each.dtype == declared.dtype]
            needed = functools.reduce(torch.promote_types, peers)
            allowed = sorted(
                (getattr(torch, name) for name in op.dtypes_of(declared) if "float" in name),
                key=lambda dtype: dtype.itemsize,
            )
            wide_enough = [dtype for dtype in allowed if torch.promote_types(dtype, needed) == dtype]
            inputs[position] = inputs[position].to((wide_enough or allowed[::-1] or [inputs[position].dtype])[0])
        if op.inputs and op.inputs[-1].variadic:
            inputs = [*inputs[: len(op.inputs) - 1], inputs[len(op.inputs) - 1 :]]
        with torch.autocast(device, enabled=False):
            return self.overload(*inputs, **keywords)


class Registration:
    """A package's hold on its torch namespace. A newer package of the same name takes it over."""

    def __init__(self, package: Package) -> None:
        self.package, self.namespace = package, getattr(torch.ops, package.name)
        self.undo_symbolics: list[Callable[[], None]] = []
        if previous := vars(self.namespace).get("_registration"):
            previous.release()
        self._library = torch.library.Library(package.name, "FRAGMENT")
        self.ops = {op.function: TorchOp(package, op, self._library) for op in package.ops if has_torch_form(op)}
        vars(self.namespace)["_registration"] = self

    def unregister_symbolics(self) -> None:
        while self.undo_symbolics:
            self.undo_symbolics.pop()()

    def release(self) -> None:
        self.unregister_symbolics()
        torch_private.destroy(self._library)
        if vars(self.namespace).get("_registration") is self:
            del vars(self.namespace)["_registration"]

    def explain(self, function: str, keywords: Mapping[str, Any]) -> None:
        """After a failed call: the dispatcher refuses an attribute of the wrong type before the op can name it."""
        attribute_values(self.ops[function].op, keywords)


def tensor_attribute(name: str, value: Any) -> dict[str, Any]:
    """A schema cannot hold a constant tensor, so one travels as its elements and its shape."""
    if value is None:
        return {}
    if not isinstance(value, torch.Tensor | list | tuple | int | float):
        value = value.tolist()
    shape, items = [], [value.tolist() if isinstance(value, torch.Tensor) else value]
    while items and isinstance(items[0], list | tuple):
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    return {name: items, f"_{name}_shape": shape}


def tensor_list(tensors: Sequence[Any]) -> list[Any]:
    """A variadic may be given as several tensors, or as one list of them."""
    return list(tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors)


def in_place(
    name: str, function: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> torch.Tensor:
    if torch.jit.is_tracing():
        raise OpError(
            f"{name}: the TorchScript exporter can silently drop an in-place op; use the plain form, or dynamo=True"
        )
    target: torch.Tensor = inputs[0]
    if torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in inputs):
        # The gradient needs what is about to be overwritten, of which any input may be a view.
        inputs = [None if tensor is None else tensor.clone() for tensor in inputs]
    result = function(*inputs, **keywords)
    if result.dim() != target.dim():
        raise OpError(
            f"{name}: the result has shape {list(result.shape)}, which cannot be stored in {list(target.shape)}"
        )
    return target.copy_(result)
