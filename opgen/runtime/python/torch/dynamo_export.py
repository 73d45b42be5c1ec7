"""The ops' translations for torch's dynamo exporter."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import onnx_ir
import onnxscript
import torch

from ..model.op import Op
from ..onnx.nodes import dtype_of, make_attribute
from ..shapes.sizes import Symbol
from . import private as torch_private
from . import replacing as torch_replacing
from .arguments import attribute_values, by_name, dtype_name, flat_inputs, without_trailing_gaps
from .errors import OpError, as_op_error
from .ops import TorchOp
from .replacing import TensorType


def _node(op: Op, inputs: list[Any], values: Mapping[str, Any]) -> Any:
    """Through a flat schema made for this call, since a truthful one binds variadics wrongly."""
    inputs, schema_class = without_trailing_gaps(inputs), onnx.defs.OpSchema
    with as_op_error():
        op.signature_for(None if each is None or each.dtype is None else dtype_of(each.dtype) for each in inputs)
    protos = [make_attribute(each, values[each.name]) for each in op.attributes if values[each.name] is not None]
    optional = schema_class.FormalParameterOption.Optional
    schema = schema_class(
        op.name,
        op.domain,
        op.version,
        inputs=[schema_class.FormalParameter(f"_input{k}", f"T{k}", param_option=optional) for k in range(len(inputs))],
        outputs=[schema_class.FormalParameter(f"_output{k}", "Out") for k in range(len(op.outputs))],
        type_constraints=[(name, ["tensor(float)"], "") for name in [*(f"T{k}" for k in range(len(inputs))), "Out"]],
    )
    results = onnxscript.values.Op(onnxscript.values.Opset(op.domain, op.version), op.name, schema)(*inputs)
    node = (results[0] if isinstance(results, Sequence) else results).producer()
    node.attributes.update({proto.name: onnx_ir.serde.deserialize_attribute(proto) for proto in protos})
    return results


def own_translation(torch_op: TorchOp) -> Callable[..., Any]:
    @torch_private.matching_every_call
    def translate(*arguments: Any, **keywords: Any) -> Any:
        op, given = torch_op.op, list(by_name(torch_op.overload, arguments, keywords).values())
        return _node(op, flat_inputs(op, given), attribute_values(op, given))

    return translate


def _type_of(value: Any) -> TensorType | None:
    """Of an FX node, or of the fake tensor that it gives."""
    value = value.meta.get("val") if isinstance(value, torch.fx.Node) else value
    if not isinstance(value, torch.Tensor):
        return None
    shape = [int(text) if text.isdigit() else Symbol(text) for text in map(str, value.shape)]
    return TensorType(dtype_name(value.dtype), shape)


def replacing_translation(op: Op) -> Callable[..., Any]:
    @torch_private.matching_every_call
    def translate(*arguments: Any, **keywords: Any) -> Any:
        lowering = torch_private.Lowering()
        call, results = lowering.node, lowering.node.meta["val"]
        results = results if isinstance(results, list | tuple) else [results]
        try:
            given = by_name(call.target, call.args, call.kwargs)
            match = torch_replacing.match(op, given, _type_of, [_type_of(each) for each in results])
            reason = match.doubt
        except OpError as error:
            match, reason = None, str(error)
        if reason and (outputs := lowering.without(translate)) is not None:
            torch_replacing.warn_of_fallback(op, reason)
            return outputs
        if match is None:
            raise torch_replacing.refusal(op, reason)
        return _node(op, [lowering.value_of(each) for each in match.inputs], match.attributes)

    return translate
