"""The ops' translations for torch's dynamo exporter."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir
import onnxscript
import torch

from ..model.dtypes import numpy_dtype
from ..model.op import Op
from ..onnx.nodes import dtype_of, element_type, make_attribute
from ..shapes.sizes import Symbol
from . import private as torch_private
from . import replacing as torch_replacing
from .arguments import (
    attribute_values,
    by_name,
    dtype_name,
    flat_inputs,
    flat_outputs,
    packed_outputs,
    without_trailing_gaps,
)
from .binding import Computed, Numbers, TensorType
from .errors import OpError, as_op_error
from .ops import TorchOp


def _node(op: Op, inputs: list[Any], values: Mapping[str, Any], outputs: int) -> list[Any]:
    """Through a flat schema made for this call, since a truthful one binds variadics wrongly."""
    inputs, schema_class = without_trailing_gaps(inputs), onnx.defs.OpSchema
    with as_op_error():
        op.signature_for(
            (None if each is None or each.dtype is None else dtype_of(each.dtype) for each in inputs), values
        )
    protos = [make_attribute(each, values[each.name]) for each in op.attributes if values[each.name] is not None]
    optional = schema_class.FormalParameterOption.Optional
    schema = schema_class(
        op.name,
        op.domain,
        op.version,
        inputs=[schema_class.FormalParameter(f"_input{k}", f"T{k}", param_option=optional) for k in range(len(inputs))],
        outputs=[schema_class.FormalParameter(f"_output{k}", "Out") for k in range(outputs)],
        type_constraints=[(name, ["tensor(float)"], "") for name in [*(f"T{k}" for k in range(len(inputs))), "Out"]],
    )
    results = onnxscript.values.Op(onnxscript.values.Opset(op.domain, op.version), op.name, schema)(*inputs)
    results = list(results) if isinstance(results, Sequence) else [results]
    node = results[0].producer()
    node.attributes.update({proto.name: onnx_ir.serde.deserialize_attribute(proto) for proto in protos})
    return results


def own_translation(torch_op: TorchOp) -> Callable[..., Any]:
    @torch_private.matching_every_call
    def translate(*arguments: Any, **keywords: Any) -> Any:
        op, given = torch_op.op, list(by_name(torch_op.overload, arguments, keywords).values())
        if not op.parts:
            return packed_outputs(op, _node(op, flat_inputs(op, given), attribute_values(op, given), len(op.outputs)))
        lowering = torch_private.Lowering()
        count = len(flat_outputs(op, lowering.node.meta["val"]))
        outputs = packed_outputs(op, _node(op, flat_inputs(op, given), attribute_values(op, given), count))
        # The exporter takes no list within a tuple. Its optimiser removes the sequence again.
        return (*outputs[:-1], lowering.opset.SequenceConstruct(*outputs[-1])) if len(op.outputs) > 1 else outputs

    return translate


def _type_of(value: Any) -> TensorType | None:
    """Of an FX node, or of the fake tensor that it gives."""
    value = value.meta.get("val") if isinstance(value, torch.fx.Node) else value
    if not isinstance(value, torch.Tensor):
        return None
    shape = [int(text) if text.isdigit() else Symbol(text) for text in map(str, value.shape)]
    if value.is_complex():
        # As the exporter stores it.
        return TensorType(dtype_name(value.dtype.to_real()), [*shape, 2])
    return TensorType(dtype_name(value.dtype), shape)


def _marked(argument: Any) -> Any:
    """With each number that the graph computes as a `Computed`."""
    if isinstance(argument, list | tuple):
        return [_marked(each) for each in argument]
    value = argument.meta.get("val") if isinstance(argument, torch.fx.Node) else None
    kinds = ((torch.SymBool, "bool"), (torch.SymInt, "int"), (int, "int"), (torch.SymFloat, "float"))
    return next((Computed(argument, kind) for kind_class, kind in kinds if isinstance(value, kind_class)), argument)


def _input(lowering: torch_private.Lowering, given: Any) -> Any:
    if not isinstance(given, Numbers):
        return lowering.value_of(given)
    g, dtype = lowering.opset, given.dtype

    def constant(numbers: Any, name: str) -> Any:
        return g.Constant(value=onnx_ir.tensor(np.array(numbers).astype(numpy_dtype(name))))

    def piece(item: Any) -> Any:
        if not isinstance(item, Computed):
            return constant([item], dtype)
        return g.Reshape(g.Cast(lowering.value_of(item.value), to=element_type(dtype)), constant([1], "int64"))

    if not any(isinstance(item, Computed) for item in given.items):
        return constant(given.items if given.is_list else given.items[0], dtype)
    joined = g.Concat(*map(piece, given.items), axis=0)
    return joined if given.is_list else g.Squeeze(joined)


def replacing_translation(op: Op, target: str) -> Callable[..., Any]:
    @torch_private.matching_every_call
    def translate(*arguments: Any, **keywords: Any) -> Any:
        lowering = torch_private.Lowering()
        call, results = lowering.node, lowering.node.meta["val"]
        is_list = isinstance(results, list | tuple)
        try:
            given = {name: _marked(each) for name, each in by_name(call.target, call.args, call.kwargs).items()}
            types = [_type_of(each) for each in (results if is_list else [results])]
            match = torch_replacing.match(op, call.target, given, _type_of, types)
            reason = match.doubt
        except OpError as error:
            match, reason = None, str(error)
        if reason and (outputs := lowering.without(translate)) is not None:
            torch_replacing.warn_of_fallback(op, target, reason)
            return outputs
        if match is None:
            raise torch_replacing.refusal(op, target, reason)
        outputs = _node(op, [_input(lowering, each) for each in match.inputs], match.attributes, match.outputs)
        return outputs if is_list else outputs[0]

    return translate
