"""Registers a package's ops with torch: kernel, fake, gradient and autocast rule."""

from __future__ import annotations

import functools
import hashlib
import marshal
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from ..model.op import Op, Signature
from ..model.package import Package
from ..shapes.rule import ShapeRule
from ..shapes.sizes import Sizes
from . import form as torch_form
from . import gradients as torch_gradients
from . import memory as torch_memory
from . import private as torch_private
from .arguments import attribute_values, check_attribute_memory, dtype_name, explain, flat_inputs, schema
from .errors import OpError, as_op_error
from .kernel import Kernel
from .named_backward import NamedBackward
from .recurrence import define_recurrence
from .transforms import differentiable

_AUTOCAST_KEYS = ("AutocastCPU", "AutocastCUDA", "AutocastXPU", "AutocastMPS")
_MOST_KERNELS = 256


class _PlaceholderSizes(Sizes):
    def dynamic(self) -> int:
        return 1


class TorchOp:
    def __init__(self, package: Package, op: Op, library: torch.library.Library, recurrence: Any) -> None:
        self.package, self.op, self._recurrence = package, op, recurrence
        self._kernels: dict[Any, Kernel] = {}
        self._count = len(op.inputs)
        self._is_variadic = any(tensor.variadic for tensor in op.inputs)
        self.named_backward: NamedBackward | None = None
        self.overload = torch_private.define(library, schema(op), self._run, self._fake)
        self._dispatch = differentiable(library, self.overload, self._save, self._backward)
        for key in _AUTOCAST_KEYS:
            torch_private.add_conversion(library, self.overload, key, self._promoted)
        # Torch's own way to resolve a lazy view would read its memory before the op has checked it.
        for key in ("Negative", "Conjugate"):
            torch_private.add_conversion(library, self.overload, key, self._resolved)

    def _signature(self, inputs: Sequence[Any]) -> Signature:
        with as_op_error():
            return self.op.signature_for(None if tensor is None else dtype_name(tensor.dtype) for tensor in inputs)

    def _inputs(self, arguments: Sequence[Any]) -> Sequence[Any]:
        is_flat = len(arguments) >= self._count and not self._is_variadic
        return arguments[: self._count] if is_flat else flat_inputs(self.op, arguments)

    def call(self, arguments: tuple[Any, ...]) -> Any:
        if not torch.compiler.is_compiling():
            if torch_private.needs_no_dispatch(inputs := self._inputs(arguments)):
                return self._run_on(inputs, arguments)
            check_attribute_memory(self.op, arguments)
        try:
            return self._dispatch(*arguments)
        except RuntimeError:
            explain(self.op, arguments)
            raise

    def _run(self, *arguments: Any) -> Any:
        return self._run_on(self._inputs(arguments), arguments)

    def _run_on(self, inputs: Sequence[Any], arguments: tuple[Any, ...]) -> Any:
        dtypes = [tensor is None or tensor.is_cpu and tensor.dtype for tensor in inputs]
        try:
            # As bytes, -0.0 is not 0.0, 1.0 is not 1, and a list can be a key.
            key = (marshal.dumps(arguments[self._count :], 2), *dtypes)
        except ValueError:
            key = None
        kernel = self._kernels.get(key)
        outputs = kernel(inputs) if kernel else self._run_unprepared(key, arguments)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run_unprepared(self, key: Any, arguments: Sequence[Any]) -> list[Any]:
        op, inputs = self.op, flat_inputs(self.op, arguments)
        if op.form == "external" and torch.onnx.is_in_onnx_export():
            # The TorchScript exporter runs the module, but keeps only the shapes.
            return [output.zero_() for output in self._empty_outputs(arguments, _PlaceholderSizes())]
        if op.form == "external":
            raise OpError(
                f"{op.name} is external: its kernel belongs to whoever provides {op.domain}::{op.name}, so it cannot "
                "run in torch. Export the model, and run that in ONNX Runtime"
            )
        signature, values = self._signature(inputs), attribute_values(op, arguments)
        if (device := self._device(inputs)).type != "cpu":
            if op.form != "compute":
                raise OpError(f"{op.name} has a C++ body, which runs on the CPU only, but its inputs are on {device}")
            torch_memory.check_inputs(op, inputs)
            with as_op_error():
                return torch_form.compute(op, signature, inputs, values)
        if len(self._kernels) >= _MOST_KERNELS:
            self._kernels.clear()
        kernel = Kernel(self.package, op, signature, values)
        # The bytes of a NumPy value do not tell its dtype.
        if key and repr(marshal.loads(key[0])) == repr(arguments[self._count :]):
            self._kernels[key] = kernel
        return kernel(inputs)

    def _device(self, inputs: Sequence[Any]) -> torch.device:
        names = {each.device: self.op.input_at(k).name for k, each in enumerate(inputs) if each is not None}
        if len(names) > 1:
            places = " and ".join(f"'{name}' is on {device}" for device, name in names.items())
            raise OpError(f"{self.op.name}: the inputs must be on one device, but {places}")
        return next(iter(names), torch.device("cpu"))

    def _fake(self, *arguments: Any) -> Any:
        outputs = self._empty_outputs(arguments, torch_form.TorchSizes())
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _empty_outputs(self, arguments: Sequence[Any], sizes: Sizes) -> list[torch.Tensor]:
        op, inputs = self.op, flat_inputs(self.op, arguments)
        signature, values, device = self._signature(inputs), attribute_values(op, arguments), self._device(inputs)
        with as_op_error():
            rule = ShapeRule(op, [None if tensor is None else tuple(tensor.shape) for tensor in inputs], values, sizes)
        outputs = []
        for tensor in op.outputs:
            if (shape := rule.shape_of(tensor)) is None:
                raise OpError(f"{op.name}: the rank of output '{tensor.name}' is dynamic, which torch cannot trace")
            outputs.append(torch.empty(shape, dtype=getattr(torch, signature.dtype(tensor)), device=device))
        return outputs

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        if self.named_backward:
            self.named_backward.save(ctx, inputs, output)
        elif self.op.form == "compute":
            ctx.save_for_backward(*inputs[: self._count])
            ctx.attributes = tuple(inputs[self._count :])
            ctx.set_materialize_grads(False)

    def _backward(self, ctx: Any, *upstream: Any) -> tuple[Any, ...]:
        if self.named_backward:
            gradients = self.named_backward.gradients(ctx, upstream)
        elif self.op.form == "compute":
            gradients = self._derived_gradients(ctx, upstream)
        else:
            raise OpError(
                f"{self.op.name} has no gradient, since it has no `compute` math and its spec names no `backward`; "
                "detach its inputs"
            )
        # The dispatcher drops trailing defaults, so it may expect fewer gradients than there are inputs.
        expected = range(len(ctx.needs_input_grad))
        return tuple(gradients[position] if position < len(gradients) else None for position in expected)

    def _derived_gradients(self, ctx: Any, upstream: Sequence[Any]) -> list[Any]:
        op = self.op
        inputs = ctx.saved_tensors
        torch_memory.check_inputs(op, inputs, ", saved for the backward pass,")
        for tensor, gradient in zip(op.outputs, upstream, strict=True):
            torch_memory.check(op, f"the gradient of output '{tensor.name}'", gradient)
        values = attribute_values(op, inputs + ctx.attributes)
        form = torch_gradients.GradientForm(op, self._signature(inputs), inputs, values, self._recurrence)
        return torch_gradients.gradients(form, upstream, ctx.needs_input_grad)

    def _promoted(self, arguments: Sequence[Any]) -> list[Any]:
        """Brings the floats of each type variable to the narrowest dtype that holds them all and has a kernel."""
        op, inputs = self.op, flat_inputs(self.op, arguments)
        torch_memory.check_inputs(op, inputs)
        floats = {
            position: (op.input_at(position), tensor.dtype)
            for position, tensor in enumerate(inputs)
            if tensor is not None and tensor.is_floating_point()
        }
        for position, (declared, _) in floats.items():
            peers = [dtype for each, dtype in floats.values() if each.dtype == declared.dtype]
            needed = functools.reduce(torch.promote_types, peers)
            allowed = [getattr(torch, name) for name in op.dtype_names(declared) if "float" in name]
            allowed.sort(key=lambda dtype: dtype.itemsize)
            wide_enough = [dtype for dtype in allowed if torch.promote_types(dtype, needed) == dtype]
            if choices := wide_enough or allowed[::-1]:
                inputs[position] = inputs[position].to(choices[0])
        return self._with_inputs(arguments, inputs)

    def _resolved(self, arguments: Sequence[Any]) -> list[Any]:
        inputs = flat_inputs(self.op, arguments)
        torch_memory.check_inputs(self.op, inputs)
        return self._with_inputs(
            arguments, [each if each is None else each.resolve_conj().resolve_neg() for each in inputs]
        )

    def _with_inputs(self, arguments: Sequence[Any], inputs: list[Any]) -> list[Any]:
        if self._is_variadic:
            inputs = [*inputs[: self._count - 1], [each for each in inputs[self._count - 1 :] if each is not None]]
        return [*inputs, *arguments[self._count :]]


def _tag_compile_cache(package: Package) -> None:
    """torch.compile's cache on disk knows an op by name alone, and would keep the gradient of an edited spec."""
    digest = hashlib.sha256()
    for path in sorted(Path(package.folder).rglob("*.py")):
        digest.update(path.read_bytes())
    others = re.sub(rf"<{package.name}:\w+>", "", torch.compiler.config.cache_key_tag)
    torch.compiler.config.cache_key_tag = f"{others}<{package.name}:{digest.hexdigest()[:16]}>"


class Registration:
    """A package's hold on its torch namespace. A newer package of the same name takes it over."""

    def __init__(self, package: Package) -> None:
        self.package, self.namespace = package, getattr(torch.ops, package.name)
        self.undo_symbolics: list[Callable[[], None]] = []
        self.ops: dict[str, TorchOp] = {}
        self.take_over()

    def take_over(self) -> None:
        package = self.package
        if previous := vars(self.namespace).get("_registration"):
            previous.release()
        self._library = library = torch_private.open_library(package.name)
        recurrence = define_recurrence(library)
        self.ops = {
            op.function_name: TorchOp(package, op, library, recurrence) for op in package.ops if op.has_torch_form
        }
        for each in self.ops.values():
            if backward := package.backward_of(each.op):
                each.named_backward = NamedBackward(each.op, backward, self.ops[backward.function_name].call)
        vars(self.namespace)["_registration"] = self
        _tag_compile_cache(package)

    def current(self) -> Registration:
        registration: Registration = vars(self.namespace).get("_registration", self)
        return registration

    def call(self, function: str, *arguments: Any) -> Any:
        return (self.ops.get(function) or self._successor(function)).call(arguments)

    def _successor(self, function: str) -> TorchOp:
        """Functions that were imported before a reload go on working, with the new code."""
        old = next(op for op in self.package.ops if op.function_name == function)
        new = self.current().ops.get(function)
        if new is None or schema(new.op) != schema(old):
            raise OpError(f"{old.name} changed when {self.package.name} was loaded again; use the new package")
        return new

    def unregister_symbolics(self) -> None:
        while self.undo_symbolics:
            self.undo_symbolics.pop()()

    def release(self) -> None:
        self.unregister_symbolics()
        self.ops = {}
        torch_private.destroy(self._library)
        if vars(self.namespace).get("_registration") is self:
            del vars(self.namespace)["_registration"]


def _copy(value: Any) -> Any:
    """What cannot be copied is left for the op to refuse by name."""
    return value.clone() if isinstance(value, torch.Tensor) and not torch_memory.fault(value) else value


def in_place(name: str, function: Callable[..., Any], inputs: Sequence[Any], keywords: dict[str, Any]) -> torch.Tensor:
    if torch_private.is_tracing():
        raise OpError(
            f"{name}: the TorchScript exporter can silently drop an in-place op; use the plain form, or dynamo=True"
        )
    target: torch.Tensor = inputs[0]
    tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        # The gradient needs what is about to be overwritten, of which any input may be a view.
        inputs = [_copy(each) for each in inputs]
    result = function(*inputs, **keywords)
    if result.dim() != target.dim() or (not torch.compiler.is_compiling() and result.shape != target.shape):
        raise OpError(
            f"{name}: the result has shape {list(result.shape)}, which cannot be stored in {list(target.shape)}"
        )
    return target.copy_(result)
