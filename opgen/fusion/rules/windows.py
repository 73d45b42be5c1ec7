"""Pooling, depthwise convolution and resizing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from opgen.fusion.rules.base import Call, Dim, Layout, Result, axes_in, changed, need, rule
from opgen.fusion.rules.pointwise import is_float
from opgen.fusion.sizes import Least, Quotient, Size, as_size, exact_quotient, is_static
from opgen.fusion.snippets import literal, math
from opgen.runtime.python.math.nodes import Cast, Const, Math

if TYPE_CHECKING:
    from opgen.fusion.lifting import Reader


class _Window(NamedTuple):
    """Along one axis."""

    size: Size
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    steps: Size

    def position(self, reader: Reader, step: Dim, tap: Dim) -> Math:
        numbers = {"stride": self.stride, "dilation": self.dilation, "before": self.before}
        return math("i * stride + k * dilation - before", i=reader.index(step), k=reader.index(tap), **numbers)


def _windows(call: Call, kernel: Sequence[int]) -> Iterator[_Window]:
    rank, padding = len(kernel), call.attribute("auto_pad", "NOTSET")
    pads = call.attribute("pads") or [0] * 2 * rank
    strides, dilations = (call.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    for at, (size, taps, stride, dilation) in enumerate(zip(call.shape()[2:], kernel, strides, dilations, strict=True)):
        span, (before, after) = (taps - 1) * dilation + 1, pads[at::rank]
        if padding.startswith("SAME"):
            need((is_static(size) or stride == 1) and dilation == 1)
            total = span - (1 if stride == 1 else (int(size) - 1) % stride + 1)
            need(total >= 0)
            before = (total + (padding == "SAME_LOWER")) // 2
            after = total - before
        rounding = stride - 1 if call.attribute("ceil_mode", 0) else 0
        steps = Quotient(as_size(size + before + after - span + rounding), stride) + 1
        if rounding:
            # No window starts in the padding at the end.
            steps = Least(steps, Quotient(as_size(size + before + stride - 1), stride))
        yield _Window(size, taps, stride, dilation, before, after, steps)


def output_shape(call: Call) -> tuple[Size, ...]:
    """Of any convolution, though only a depthwise one is lifted."""
    need(all(map(is_static, kernel := call.shape(1)[2:])))
    return call.shape()[0], call.shape(1)[0], *(each.steps for each in _windows(call, list(map(int, kernel))))


def _positions(reader: Reader, windows: list[_Window], layout: Layout, taps: Layout) -> dict[int, Math]:
    return {at: each.position(reader, layout[at], taps[at - 2]) for at, each in enumerate(windows, 2)}


@rule("window", "Conv")
def _depthwise(call: Call) -> list[Result]:
    shape, (filters, inputs_each, *kernel), groups = output_shape(call), call.shape(1), as_size(call.attribute("group"))
    need(inputs_each == 1 and groups > 1 and (multiplier := exact_quotient(filters, groups)))
    call.same(call.shape()[1], groups)
    windows = list(_windows(call, list(map(int, kernel))))

    def pull(reader: Reader, layout: Layout) -> Math:
        channels, _ = reader.axes.regrouped(layout[1], (groups, multiplier))
        filter_layout = reader.completed(1, [layout[1], (), *[None] * len(kernel)], axes_in(layout), is_private=True)
        taps = filter_layout[2:]
        x = reader.taken(0, changed(layout, 1, channels), _positions(reader, windows, layout, taps), Const(0.0))
        total = math("sum(x * w, A)", x=x, w=reader.read(1, filter_layout), A=axes_in(taps))
        return math("x + bias", x=total, bias=reader.read(2, layout[1:2])) if call.has(2) else total

    return [Result(shape, pull)]


@rule("window", "MaxPool", "AveragePool")
def _pool(call: Call) -> list[Result]:
    need(is_float(call))
    windows, counts_padding = (
        list(_windows(call, call.attribute("kernel_shape"))),
        call.attribute("count_include_pad", 0),
    )
    is_whole = not call.attribute("ceil_mode", 0) and (counts_padding or not any(w.before or w.after for w in windows))

    def pull(reader: Reader, layout: Layout) -> Math:
        taps = tuple(reader.taps(each.taps, at, axes_in(layout)) for at, each in enumerate(windows))
        positions = _positions(reader, windows, layout, taps)
        if call.node.op == "MaxPool":
            return math("max(x, A)", x=reader.taken(0, layout, positions, Const(float("-inf"))), A=axes_in(taps))
        x = reader.taken(0, layout, positions, Const(0.0))
        value = math("mean(x, A)" if is_whole else "sum(x, A)", x=x, A=axes_in(taps))
        for window, position, tap in zip(windows, positions.values(), taps, strict=True) if not is_whole else ():
            low, more = (-window.before, window.after) if counts_padding else (0, 0)
            text = "x / sum((i >= low) & (i < size + more), A)"
            value = math(text, x=value, i=position, low=low, more=more, size=reader.extent(window.size), A=tap)
        return value

    return [Result((*call.shape()[:2], *(each.steps for each in windows)), pull)]


_COORDINATES = {
    "half_pixel": "(i + 0.5) / scale - 0.5",
    "pytorch_half_pixel": "where(steps > 1, (i + 0.5) / scale - 0.5, 0)",
    "asymmetric": "i / scale",
    "align_corners": "i * (size - 1) / maximum(steps - 1, 1)",
}
_ROUNDINGS = {
    "round_prefer_floor": "ceil(x - 0.5)",
    "round_prefer_ceil": "floor(x + 0.5)",
    "floor": "floor(x)",
    "ceil": "ceil(x)",
}


def _scaled_size(size: Size, scale: float) -> Size:
    if is_static(size):
        return as_size(int(np.float32(int(size)) * np.float32(scale)))
    ratio = Fraction(float(scale))
    # Any other scale would be rounded with the size.
    need(ratio.denominator <= 64)
    return Quotient(as_size(size * ratio.numerator), ratio.denominator)


@rule("gather", "Resize")
def _resize(call: Call) -> list[Result]:
    shape, mode, coordinates = call.shape(), call.attribute("mode"), call.attribute("coordinate_transformation_mode")
    need(call.opset >= 11 and coordinates in _COORDINATES and mode in ("nearest", "linear"))
    need(call.dtype != "float64" and (mode == "nearest" or is_float(call)) and not call.attribute("antialias", 0))
    need(call.attribute("keep_aspect_ratio_policy", "stretch") == "stretch")
    axes = [axis % len(shape) for axis in call.attribute("axes") or range(len(shape))]
    scales = dict(zip(axes, call.values(2), strict=False))
    steps = dict(zip(axes, call.sizes(3), strict=False))
    steps |= {axis: _scaled_size(shape[axis], scale) for axis, scale in scales.items()}
    need(steps and all(steps[axis] != shape[axis] or scale == 1 for axis, scale in scales.items()))
    resized = [axis for axis in steps if steps[axis] != shape[axis]]
    need(len(resized) <= 3)

    def pull(reader: Reader, layout: Layout) -> Math:
        corners: list[tuple[dict[int, Math], Math]] = [({}, Const(1))]
        for axis in resized:
            size, count = reader.extent(shape[axis]), reader.extent(steps[axis])
            scale = literal(scales[axis], "float32") if scales else math("steps / size", steps=count, size=size)
            x = math(_COORDINATES[coordinates], i=reader.index(layout[axis]), scale=scale, size=size, steps=count)
            sides = _sides(x, size, _ROUNDINGS[call.attribute("nearest_mode")] if mode == "nearest" else None)
            corners = [(at | {axis: i}, math("a * b", a=a, b=b)) for at, a in corners for i, b in sides]
        values = [(reader.taken(0, layout, positions), share) for positions, share in corners]
        total = values[0][0] if mode == "nearest" else math("x * share", x=values[0][0], share=values[0][1])
        for value, share in values[1:]:
            total = math("total + x * share", total=total, x=value, share=share)
        return total

    return [Result(tuple(steps.get(axis, size) for axis, size in enumerate(shape)), pull)]


def _sides(x: Math, size: Math, rounding: str | None) -> list[tuple[Math, Math]]:
    """The positions that a coordinate reads, each with its share."""
    inside = math("clip(x, 0, size - 1)", x=math(rounding, x=x) if rounding else x, size=size)
    first = Cast(inside, "int64", "int")
    if rounding:
        return [(first, Const(1))]
    share = math("x - first", x=inside, first=first)
    return [(first, math("1 - share", share=share)), (math("minimum(i + 1, size - 1)", i=first, size=size), share)]
