"""Ops that only give each element another place."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opgen.fusion.rules.base import Call, Layout, Pull, Result, axes_in, changed, need, rule
from opgen.fusion.sizes import ONE, Quotient, Size, as_size, exact_quotient, is_static, volume
from opgen.fusion.snippets import literal, math
from opgen.lang import rules
from opgen.runtime.python.math.nodes import Math

if TYPE_CHECKING:
    from opgen.fusion.lifting import Reader


def _reshaped(call: Call, shape: Sequence[object]) -> list[Result]:
    def pull(reader: Reader, layout: Layout) -> Math:
        return reader.read(0, reader.axes.regrouped(axes_in(layout), call.shape()))

    return [Result(tuple(map(as_size, shape)), pull)]


@rule("view", "Identity", "Dropout")
def _identity(call: Call) -> list[Result]:
    need(not any(call.values(2)))
    return [Result(call.shape(), lambda reader, layout: reader.read(0, layout))]


@rule("view", "Reshape")
def _reshape(call: Call) -> list[Result]:
    source, sizes = call.shape(), call.sizes(1)
    if not call.attribute("allowzero", 0):
        sizes = [source[at] if size == 0 else size for at, size in enumerate(sizes)]
        call.nonzero = _taken_for_copies(sizes, source)
    need(all(size == -1 or size.is_nonnegative for size in sizes))
    known = volume(size for size in sizes if size != -1)
    rest = Quotient(volume(source), known)
    if -1 in sizes and not is_static(known) and not is_static(rest):
        # Of an empty tensor, the runtime makes up a size from those that are not 0.
        call.nonzero.append(as_size(known + rest))
    return _reshaped(call, [rest if size == -1 else size for size in sizes])


def _taken_for_copies(sizes: list[Size], source: Sequence[Size]) -> list[Size]:
    """A size that comes out as 0 means "as in the input". An empty tensor may then fit another shape."""
    if sum(size == -1 or not is_static(size) for size in sizes) < 2:
        return []
    dynamic = ((size, own) for size, own in zip(sizes, source, strict=False) if not is_static(size))
    return [size for size, own in dynamic if exact_quotient(own, size.as_coeff_Mul()[1]) is None]


@rule("view", "Flatten")
def _flatten(call: Call) -> list[Result]:
    return _reshaped(call, [volume(call.shape()[: call.axis()]), volume(call.shape()[call.axis() :])])


@rule("view", "Squeeze")
def _squeeze(call: Call) -> list[Result]:
    shape, axes = call.shape(), call.ints(1, "axes")
    need(axes or all(map(is_static, shape)))
    axes = [axis % len(shape) for axis in axes] or [at for at, size in enumerate(shape) if size == 1]
    for axis in axes:
        call.same(shape[axis], ONE)

    def pull(reader: Reader, layout: Layout) -> Math:
        dims = iter(layout)
        return reader.read(0, tuple(() if at in axes else next(dims) for at in range(len(shape))))

    return [Result(tuple(size for at, size in enumerate(shape) if at not in axes), pull)]


@rule("view", "Unsqueeze")
def _unsqueeze(call: Call) -> list[Result]:
    rank, sizes = len(call.shape()) + len(call.ints(1, "axes")), iter(call.shape())
    axes = {axis % rank for axis in call.ints(1, "axes")}

    def pull(reader: Reader, layout: Layout) -> Math:
        return reader.read(0, tuple(dim for at, dim in enumerate(layout) if at not in axes))

    return [Result(tuple(ONE if at in axes else next(sizes) for at in range(rank)), pull)]


@rule("move", "Transpose")
def _transpose(call: Call) -> list[Result]:
    rank = len(call.shape())
    order = [axis % rank for axis in call.attribute("perm") or reversed(range(rank))]

    def pull(reader: Reader, layout: Layout) -> Math:
        return reader.read(0, tuple(layout[order.index(at)] for at in range(rank)))

    return [Result(tuple(call.shape()[at] for at in order), pull)]


@rule("move", "Expand")
def _expand(call: Call) -> list[Result]:
    shape = call.broadcast(call.shape(), tuple(call.sizes(1)))
    return [Result(shape, lambda reader, layout: reader.broadcast(0, layout))]


@rule("move", "Tile")
def _tile(call: Call) -> list[Result]:
    pairs = list(zip(call.sizes(1), call.shape(), strict=True))

    def pull(reader: Reader, layout: Layout) -> Math:
        dims = (reader.axes.regrouped(dim, pair)[1] for dim, pair in zip(layout, pairs, strict=True))
        return reader.read(0, tuple(dims))

    return [Result(tuple(map(volume, pairs)), pull)]


@rule("move", "DepthToSpace", "SpaceToDepth")
def _shuffle(call: Call) -> list[Result]:
    (batch, channels, height, width), block = call.shape(), as_size(call.attribute("blocksize"))
    is_inner = call.attribute("mode", "DCR") == "CRD"

    def to_space(reader: Reader, layout: Layout) -> Math:
        h, down = reader.axes.regrouped(layout[2], (height, block))
        w, across = reader.axes.regrouped(layout[3], (width, block))
        return reader.read(0, (layout[0], layout[1] + down + across if is_inner else down + across + layout[1], h, w))

    def to_depth(reader: Reader, layout: Layout) -> Math:
        need(not is_inner)
        down, across, c = reader.axes.regrouped(layout[1], (block, block, channels))
        return reader.read(0, (layout[0], c, layout[2] + down, layout[3] + across))

    if call.node.op == "DepthToSpace":
        shape = (batch, Quotient(channels, block**2), as_size(height * block), as_size(width * block))
        return [Result(shape, to_space)]
    return [Result((batch, as_size(channels * block**2), Quotient(height, block), Quotient(width, block)), to_depth)]


@rule("move", "Concat")
def _concatenate(call: Call) -> list[Result]:
    axis, first = call.axis(), call.shape()
    shapes = [call.shape(at) for at in range(len(call.inputs))]
    for shape in shapes:
        for a, b in zip(changed(first, axis), changed(shape, axis), strict=True):
            call.same(a, b)
    lengths = [shape[axis] for shape in shapes]
    is_even = len(set(lengths)) == 1
    call.role = "move" if is_even else "join"
    pull = _stacked(axis, lengths) if is_even else _joined(call, axis, lengths)
    return [Result(changed(first, axis, as_size(sum(lengths))), pull)]


def _stacked(axis: int, lengths: list[Size]) -> Pull:
    def pull(reader: Reader, layout: Layout) -> Math:
        count = len(lengths)
        which, within = reader.axes.regrouped(layout[axis], (as_size(count), lengths[0]), wants_fixed=True)
        parts = [reader.read(at, changed(layout, axis, within)) for at in range(count)]
        if which == (str(count),):
            return rules.stack(parts)
        value = parts.pop()
        for at, part in reversed(list(enumerate(parts))):
            value = math("where(i == at, part, rest)", i=reader.index(which), at=at, part=part, rest=value)
        return value

    return pull


def _joined(call: Call, axis: int, lengths: list[Size]) -> Pull:
    def pull(reader: Reader, layout: Layout) -> Math:
        value, index = None, reader.index(layout[axis])
        for at, start in enumerate(itertools.accumulate(lengths[:-1], initial=as_size(0))):
            position = math("i - start", i=index, start=reader.size(start)) if at else index
            part = reader.taken(at, layout, {axis: position}, literal(0, call.dtype))
            value = math("where(i >= 0, part, rest)", i=position, part=part, rest=value) if value else part
        assert value
        return value

    return pull
