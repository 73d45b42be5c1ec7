"""Reductions, softmax and the norms."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from opgen.fusion.rules.base import Call, Dim, Layout, Result, axes_in, changed, need, rule
from opgen.fusion.rules.pointwise import is_float, number, wrapped
from opgen.fusion.sizes import ONE, as_size, exact_quotient
from opgen.fusion.snippets import math, spread
from opgen.lang import rules
from opgen.runtime.python.math.nodes import Const, Math
from opgen.runtime.python.model.dtypes import integer_range

if TYPE_CHECKING:
    from opgen.fusion.lifting import Reader

_OF_ANY_NUMBER = {
    "ReduceSum": "sum(x, A)",
    "ReduceProd": "prod(x, A)",
    "ReduceMax": "max(x, A, initial=low)",
    "ReduceMin": "min(x, A, initial=high)",
    "ArgMax": "argmax(x, A)",
    "ArgMin": "argmin(x, A)",
}
_OF_FLOATS = {
    "ReduceMean": "mean(x, A)",
    "ReduceL1": "sum(abs(x), A)",
    "ReduceL2": "sqrt(sum(x * x, A))",
    "ReduceSumSquare": "sum(x * x, A)",
    "ReduceLogSum": "log(sum(x, A))",
    "ReduceLogSumExp": "logsumexp(x, A)",
    "GlobalAveragePool": "mean(x, A)",
    "GlobalMaxPool": "max(x, A, initial=low)",
}
_STANDARDISED = "(x - mean(x, A)) * rsqrt(var(x, A) + epsilon)"
_RESCALED = "x * rsqrt(mean(x * x, A) + epsilon)"


def _reduced(call: Call, text: str, axes: Collection[int], keeps: bool, **numbers: Const) -> Result:
    shape = call.shape()
    kept = [at for at in range(len(shape)) if keeps or at not in axes]

    def pull(reader: Reader, layout: Layout) -> Math:
        known = {at: dim for at, dim in zip(kept, layout, strict=True) if at not in axes}
        whole = reader.completed(0, [known.get(at) for at in range(len(shape))])
        return math(text, x=reader.read(0, whole), A=axes_in([whole[at] for at in axes]), **numbers)

    return Result(tuple(ONE if at in axes else shape[at] for at in kept), pull)


@rule("reduction", *_OF_ANY_NUMBER, *_OF_FLOATS)
def _reduce(call: Call) -> list[Result]:
    op, rank, dtype = call.node.op, len(call.shape()), call.facts(0).dtype or ""
    need(is_float(call) or (op in _OF_ANY_NUMBER and dtype != "bool"))
    need(rank and not call.attribute("select_last_index", 0))
    if op.startswith("Global"):
        axes = list(range(2, rank))
    else:
        axes = [call.axis()] if op.startswith("Arg") else [axis % rank for axis in call.ints(1, "axes")]
    need(axes or not call.attribute("noop_with_empty_axes", 0))
    low, high = (float("-inf"), float("inf")) if is_float(call) else integer_range(dtype)
    text, keeps = (_OF_ANY_NUMBER | _OF_FLOATS)[op], bool(call.node.attributes.get("keepdims", 1))
    shape, pull = _reduced(call, text, sorted(set(axes or range(rank))), keeps, low=Const(low), high=Const(high))

    def checked(reader: Reader, layout: Layout) -> Math:
        value = pull(reader, layout)
        need(not op.startswith("Arg") or len(getattr(value, "over", ())) < 2)
        return wrapped(value, call.dtype) if op in ("ReduceSum", "ReduceProd") else value

    return [Result(shape, checked)]


@rule("reduction", "Softmax", "LogSoftmax")
def _softmax(call: Call) -> list[Result]:
    text, first = "softmax(x, A)" if call.node.op == "Softmax" else "log_softmax(x, A)", call.axis()
    axes = slice(first, first + 1 if call.opset >= 13 else None)
    return [Result(call.shape(), lambda reader, layout: math(text, x=reader.read(0, layout), A=axes_in(layout[axes])))]


@rule("reduction", "LpNormalization")
def _unit_length(call: Call) -> list[Result]:
    text, axis = "sum(abs(x), A)" if call.attribute("p") == 1 else "sqrt(sum(x * x, A))", call.axis()

    def pull(reader: Reader, layout: Layout) -> Math:
        x = reader.read(0, layout)
        return math("where(length == 0, 0, x / length)", x=x, length=math(text, x=x, A=layout[axis]))

    return [Result(call.shape(), pull)]


@rule("reduction", "CumSum")
def _running_sum(call: Call) -> list[Result]:
    need(not call.attribute("reverse") and not call.attribute("exclusive"))
    [axis] = call.ints(1)

    def pull(reader: Reader, layout: Layout) -> Math:
        need(len(dim := layout[axis]) < 2)
        x = spread(reader.read(0, layout), dim)
        return wrapped(rules.scan(dim[0], Const(1), x), call.dtype) if dim else x

    return [Result(call.shape(), pull)]


def _scaled(reader: Reader, value: Math, layout: Layout, scale: int, bias: int | None) -> Math:
    value = math("x * scale", x=value, scale=reader.broadcast(scale, layout))
    return math("x + bias", x=value, bias=reader.broadcast(bias, layout)) if bias and reader.call.has(bias) else value


@rule("reduction", "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def _layer_norm(call: Call) -> list[Result]:
    first, epsilon, is_centred = call.axis(-1), number(call, "epsilon", 1e-5), call.node.op == "LayerNormalization"

    def pull(reader: Reader, layout: Layout) -> Math:
        x, axes = reader.read(0, layout), axes_in(layout[first:])
        return _scaled(
            reader, math(_STANDARDISED if is_centred else _RESCALED, x=x, A=axes, epsilon=epsilon), layout, 1, 2
        )

    shape = call.broadcast(*(call.shape(at) for at in range(3) if call.has(at)))
    texts = ["mean(x, A)", "rsqrt(var(x, A) + epsilon)"] if is_centred else []
    statistics = (_reduced(call, text, range(first, len(shape)), True, epsilon=epsilon) for text in texts)
    return [Result(shape, pull), *statistics]


@rule("reduction", "com.microsoft::SkipLayerNormalization", "com.microsoft::SkipSimplifiedLayerNormalization")
def _skip_layer_norm(call: Call) -> list[Result]:
    is_centred, epsilon = "Simplified" not in call.node.op, number(call, "epsilon", 1e-12)
    need(not any(call.node.outputs[1:3]))

    def total(reader: Reader, layout: Layout) -> Math:
        value = math("x + skip", x=reader.read(0, layout), skip=reader.broadcast(1, layout))
        bias = 3 + is_centred
        return math("x + bias", x=value, bias=reader.broadcast(bias, layout)) if call.has(bias) else value

    def pull(reader: Reader, layout: Layout) -> Math:
        value = math(_STANDARDISED if is_centred else _RESCALED, x=total(reader, layout), A=layout[-1], epsilon=epsilon)
        return _scaled(reader, value, layout, 2, 3 if is_centred else None)

    shape = call.broadcast(call.shape(0), call.shape(1))
    return [Result(shape, pull), *[Result(shape, total)] * 3]


@rule("reduction", "InstanceNormalization", "GroupNormalization")
def _group_norm(call: Call) -> list[Result]:
    shape, is_grouped = call.shape(), call.node.op == "GroupNormalization"
    groups = as_size(call.attribute("num_groups")) if is_grouped else shape[1]
    need((each := exact_quotient(shape[1], groups)) and (call.opset >= 21 or not is_grouped))

    def pull(reader: Reader, layout: Layout) -> Math:
        within: Dim = reader.axes.regrouped(layout[1], (groups, each))[1] if is_grouped else ()
        axes = axes_in(changed(layout, 1, within)[1:])
        value = math(_STANDARDISED, x=reader.read(0, layout), A=axes, epsilon=number(call, "epsilon"))
        return _scaled(reader, value, layout[1:2], 1, 2)

    return [Result(shape, pull)]


@rule("pointwise", "BatchNormalization")
def _batch_norm(call: Call) -> list[Result]:
    need(len(call.node.outputs) == 1 and not call.attribute("training_mode", 0) and len(call.shape()) > 1)

    def pull(reader: Reader, layout: Layout) -> Math:
        names = ("scale", "bias", "centre", "spread")
        values = {name: reader.read(at, layout[1:2]) for at, name in enumerate(names, 1)}
        text = "(x - centre) * (scale * rsqrt(spread + epsilon)) + bias"
        return math(text, x=reader.read(0, layout), epsilon=number(call, "epsilon"), **values)

    return [Result(call.shape(), pull)]
