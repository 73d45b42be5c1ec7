"""An op under test: its spec, and its forms in the built package."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

from opgen.runtime.python.math.numpy_form import NumpyForm
from opgen.runtime.python.model import attribute_checks
from opgen.runtime.python.model.dtypes import FLOAT8, PACKED, array_spelling, dtype_name, name_of_dtype, numpy_dtype
from opgen.runtime.python.model.op import Signature
from opgen.runtime.python.onnx.nodes import cast_attributes, element_type, opset_for
from opgen.runtime.python.shapes.rule import ShapeRule
from opgen.runtime.python.shapes.sizes import Sizes
from opgen.spec.model import Combination, Op, Tensor
from opgen.verify.raw_values import from_value, needs_raw_memory, to_value

_OPSET, _IR_VERSION = 20, 10
# NumPy cannot hand these to ONNX Runtime, so each crosses as a dtype that holds it exactly.
CARRIERS = {**dict.fromkeys(("bfloat16", *FLOAT8), "float32"), **dict.fromkeys(PACKED, "int8")}


@dataclass(frozen=True)
class Case:
    """One call. `inputs` has None for an omitted one, and an entry for each tensor of a variadic."""

    combination: Combination
    inputs: list[Any]
    attributes: dict[str, Any]
    omitted_outputs: frozenset[str] = frozenset()
    parts: int = 1
    """How many tensors the node lists for a variadic output."""

    def __str__(self) -> str:
        facts = [f"{name}={dtype.name}" for name, dtype in self.combination.items()]
        facts.append("shapes " + " ".join("omitted" if each is None else str(list(each.shape)) for each in self.inputs))
        facts += [f"{name}={value!r}" for name, value in self.attributes.items()]
        return ", ".join([*facts, *(f"without {name}" for name in sorted(self.omitted_outputs))])

    @property
    def feed(self) -> dict[str, Any]:
        return {f"input{position}": array for position, array in enumerate(self.inputs) if array is not None}


class RuntimeGap(Exception):
    """ONNX Runtime has a kernel for a standard op, but not in a dtype that the op's schema allows."""


def _op_lacking_a_dtype(error: Exception) -> str | None:
    """Of an error that says that a kernel is missing. None if the op has no kernel in any dtype."""
    named = re.search(r"NOT_IMPLEMENTED : Could not find an implementation for (\w+)\(", str(error))
    kernels = (each for each in get_all_opkernel_def() if each.provider == "CPUExecutionProvider" and not each.domain)
    return named[1] if named and any(each.op_name == named[1] for each in kernels) else None


def session_options(threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return options


def plain_session(model: onnx.ModelProto, options: Any) -> Any:
    """A session without the library."""
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


class Subject:
    is_on_cpu = True
    torch_device = "cpu"

    def __init__(self, op: Op, package: ModuleType) -> None:
        self.op, self.package = op, package
        self._sessions: dict[tuple[bytes, int, bool], Any] = {}

    def can_run(self, combination: Combination) -> bool:
        return True

    def outputs(self, case: Case) -> list[Tensor]:
        """With a variadic once for each of its tensors."""
        return [*self.op.outputs, *[self.op.outputs[-1]] * (case.parts - 1)]

    def produced(self, case: Case) -> list[Tensor]:
        return [tensor for tensor in self.outputs(case) if tensor.name not in case.omitted_outputs]

    def completed(self, case: Case) -> Case:
        """With the attributes that choose its dtypes, and the outputs that a `count` asks for."""
        chosen = {each.name: case.combination[variable].name for variable, each in self.op.choosers.items()}
        case = replace(case, attributes={**case.attributes, **chosen})
        if self.op.parts and self.op.parts.count:
            shapes = [None if each is None else each.shape for each in case.inputs]
            return replace(case, parts=self.rule(shapes, case.attributes).count())
        return case

    def attribute_values(self, given: dict[str, Any]) -> dict[str, Any]:
        return attribute_checks.resolve(self.op, given)

    def rule(self, shapes: list[Any], attributes: dict[str, Any]) -> ShapeRule:
        """Raises ValueError if the spec refuses them."""
        return ShapeRule(self.op, shapes, self.attribute_values(attributes))

    def model(self, case: Case, with_shapes: bool = False, casts: bool = True) -> onnx.ModelProto:
        """One node, by default with a Cast at each tensor that needs a carrier."""
        dtypes = {each.dtype_in(case.combination).name for each in self.op.tensors}
        # Older runtimes cannot cast 4 bits, so those cross as raw memory. Strings cannot.
        casts = casts and ("string" in dtypes or dtypes.isdisjoint(PACKED))
        before: list[onnx.NodeProto] = []
        after: list[onnx.NodeProto] = []
        between: list[onnx.ValueInfoProto] = []

        def port(name: str, dtype: str, shape: Any, is_input: bool) -> tuple[onnx.ValueInfoProto, str]:
            inner = name
            if dtype in CARRIERS and casts:
                inner, own, dtype = f"{name}_{dtype}", dtype, CARRIERS[dtype]
                ends, to = ((name, inner), own) if is_input else ((inner, name), dtype)
                cast = helper.make_node("Cast", ends[:1], ends[1:], **cast_attributes(to))
                (before if is_input else after).append(cast)
                between.append(helper.make_tensor_value_info(inner, element_type(own), None))
            return helper.make_tensor_value_info(name, element_type(dtype), shape), inner

        inputs = {
            position: port(
                f"input{position}",
                self.op.input_at(position).dtype_in(case.combination).name,
                array.shape if with_shapes else None,
                True,
            )
            for position, array in enumerate(case.inputs)
            if array is not None
        }
        outputs = {
            position: port(f"output{position}", each.dtype_in(case.combination).name, None, False)
            for position, each in enumerate(self.outputs(case))
            if each.name not in case.omitted_outputs
        }
        node = getattr(self.package.nodes, self.op.function_name)(
            [inputs[position][1] if position in inputs else "" for position in range(len(case.inputs))],
            [outputs[position][1] if position in outputs else "" for position in range(len(self.outputs(case)))],
            **self.keywords(case),
        )
        given, made = ([declared for declared, _ in side.values()] for side in (inputs, outputs))
        graph = helper.make_graph([*before, node, *after], self.op.name, given, made, value_info=between)
        opset = opset_for(dtypes, _OPSET)
        imports = [helper.make_opsetid("", opset), *self.package.opset_imports()]
        return helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION)

    def keywords(self, case: Case) -> dict[str, Any]:
        return {
            each.parameter: case.attributes[each.name] for each in self.op.attributes if each.name in case.attributes
        }

    def session(self, model: onnx.ModelProto, threads: int = 1, portable: bool = False) -> Any:
        """Raises RuntimeGap if that is why the portable form cannot run."""
        key = (model.SerializeToString(), threads, portable)
        if key not in self._sessions:
            if portable:
                self._sessions[key] = plain_session(self._portable(model), session_options(threads))
            else:
                self._sessions[key] = self._own_session(key[0], threads)
        return self._sessions[key]

    def _own_session(self, model: bytes, threads: int) -> Any:
        return self.package.session(model, session_options(threads))

    def _portable(self, model: onnx.ModelProto) -> Any:
        try:
            return self.package.portable(model)
        except ValueError as error:
            if name := _op_lacking_a_dtype(error):
                raise RuntimeGap(f"ONNX Runtime has no kernel for {name} in the dtype that it needs") from None
            raise

    def run(self, case: Case, threads: int = 1, portable: bool = False) -> list[Any]:
        return self.run_model(self.model(case), case, threads, portable)

    def run_model(self, model: onnx.ModelProto, case: Case, threads: int = 1, portable: bool = False) -> list[Any]:
        session = self.session(model, threads, portable)
        if needs_raw_memory(session):
            given = {name: to_value(array) for name, array in case.feed.items()}
            return [from_value(each) for each in session.run_with_ort_values(None, given)]
        feed = {
            name: array.astype(CARRIERS.get(dtype_name(array), array.dtype), copy=False)
            for name, array in case.feed.items()
        }
        results = session.run(None, feed)
        dtypes = (tensor.dtype_in(case.combination).name for tensor in self.produced(case))
        return [
            result.astype(numpy_dtype(dtype)) if dtype in CARRIERS else result
            for result, dtype in zip(results, dtypes, strict=True)
        ]

    def signature(self, case: Case) -> Signature:
        return self.op.signatures[self.op.combinations.index(case.combination)]

    def _only_produced(self, case: Case, results: Any) -> list[Any]:
        return [
            result
            for tensor, result in zip(self.outputs(case), results, strict=True)
            if tensor.name not in case.omitted_outputs
        ]

    def numpy_form(self, case: Case, precise: bool = False) -> list[Any]:
        """If `precise`, it computes in float64, whatever the inputs' dtypes."""
        signature = self.signature(case)._replace(float_type="float64") if precise else self.signature(case)
        form = NumpyForm(self.op, signature, case.inputs, self.attribute_values(case.attributes), Sizes())
        with np.errstate(all="ignore"):
            pairs = self._only_produced(case, zip(self.op.outputs, form.build(), strict=True))
            return [np.asarray(form.output(tensor, node)) for tensor, node in pairs]

    def torch_form(self, case: Case, as_math: bool) -> list[Any]:
        """The torch op, or the math that it runs as on a device with no kernel."""
        from opgen.runtime.python.torch import form as torch_form

        tensors = self._tensors(case.inputs)
        if as_math:
            results = torch_form.compute(self.op, self.signature(case), tensors, self.attribute_values(case.attributes))
        else:
            results = self._in_torch(case, tensors)
        return self._only_produced(case, map(_from_torch, results))

    def _tensors(self, arrays: Iterable[Any]) -> list[Any]:
        return [None if each is None else _to_torch(each).to(self.torch_device) for each in arrays]

    def _in_torch(self, case: Case, tensors: list[Any]) -> list[Any]:
        from opgen.runtime.python.torch.arguments import flat_outputs

        results = getattr(self.package.torch, self.op.function_name)(*tensors, **self.keywords(case))
        return flat_outputs(self.op, results)

    def has_gradient(self, position: int) -> bool:
        """Of the input there, if it is a float."""
        if backward := self.package._ops.PACKAGE.backward_of(self.op):
            return any(tensor.name == self.op.input_at(position).gradient_name for tensor in backward.outputs)
        return self.op.form == "compute"

    def torch_gradients(self, case: Case, positions: list[int], upstream: dict[int, Any]) -> list[Any]:
        """Of the inputs at `positions`, given those of some outputs by position."""
        import torch

        tensors = self._tensors(case.inputs)
        wanted = [tensors[position].requires_grad_() for position in positions]
        outputs = self._in_torch(case, tensors)
        seeds = self._tensors(upstream.values())
        return list(map(_from_torch, torch.autograd.grad([outputs[at] for at in upstream], wanted, seeds)))


def _to_torch(array: Any) -> Any:
    import torch

    if (dtype := dtype_name(array)) not in CARRIERS:
        return torch.tensor(array)
    return torch.tensor(array.astype(np.float32)).to(getattr(torch, array_spelling(dtype)))


def _from_torch(tensor: Any) -> Any:
    dtype, tensor = name_of_dtype(tensor.dtype), tensor.cpu()
    return tensor.float().numpy().astype(numpy_dtype(dtype)) if dtype in CARRIERS else tensor.numpy()
