"""Convolutions as matrix products, whose left operand is read where it lies in a padded copy of the input."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from opgen.loops.algebra import FALSE, ONE, TRUE, ZERO, at, call, every, joined, rewritten, unchanged
from opgen.loops.linear import Linear
from opgen.loops.naming import name_for
from opgen.loops.slides import Sliding, as_sliding
from opgen.loops.space import OUTER, Axis
from opgen.loops.values import Load, Lookup, Named, Patches, Product, Reduction, Table, Value
from opgen.loops.version import Version
from opgen.passes.axes import merged_but_in
from opgen.passes.blocks import bound_by, users_of
from opgen.passes.cpu.products.blocking import blocked
from opgen.passes.cpu.products.factors import columns_for, products_with
from opgen.passes.sides import split
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Index, Scalar
from opgen.targets.target import CpuTarget

# Within these no position overflows, and the copy is not much larger than its source.
_LARGEST_SLOPE, _LARGEST_START = Named("largest slope", 2**16), Named("largest offset", 2**31)
_MOST_PADDING = Named("most padding", 8)


class _Convolution(NamedTuple):
    sums: tuple[Reduction, ...]
    """All that read the take."""
    take: Lookup
    slides: dict[str, Sliding]
    """Its position along each axis of its source."""
    pixels: tuple[str, ...]
    columns: str


def multiply_patches(version: Version, target: CpuTarget) -> Version | list[Version]:
    """A product of a take at linear positions reads it through two tables of offsets, and never stores its windows."""
    takes = (value for value in reversed(version.values()) if isinstance(value, Lookup))
    if not (found := next(filter(None, (_convolution(version, each) for each in takes)), None)):
        return version
    test = _serves(version, found, target)
    if test is FALSE or not (patched := _patched(version, found, target)):
        return version
    return patched if test is TRUE else [patched.when(test, "patches"), version]


def _convolution(version: Version, take: Lookup) -> _Convolution | None:
    if take.kind != "float" or not take.fill or take.fill.axes or OUTER in take.axes:
        return None
    found = {axis: as_sliding(position, version.space.extent(axis)) for axis, position in take.positions.items()}
    slides = {axis: each for axis, each in found.items() if each}
    if len(slides) < len(found):
        return None
    moving = {axis for each in slides.values() for axis in each.form.slopes}
    sums = [each for each in users_of(version, [take]) if isinstance(each, Reduction)]
    for total in sums:
        for rows in reversed(version.space.ordered(moving.intersection(total.axes))):
            if (columns := columns_for(total, [rows], version.space)) and _has_as_left(total, take, rows, columns):
                alike = [each for each in sums if (each.over, each.axes) == (total.over, total.axes)]
                own = tuple(each for each in alike if _has_as_left(each, take, rows, columns))
                free = version.space.ordered(total.axes - bound_by(users_of(version, own)))
                pixels = [axis for axis in free if all(_has_as_left(each, take, axis, columns) for each in own)]
                pixels = [axis for axis in pixels if axis in take.axes]
                return _Convolution(own, take, slides, tuple(pixels), columns) if rows in pixels else None
    return None


def _has_as_left(total: Reduction, take: Lookup, rows: str, columns: str) -> bool:
    sides = total.how == "sum" and split(total.terms[0], [rows], columns)
    return bool(sides and sides.left is take)


def _is_rising(version: Version, slope: Value) -> bool:
    if isinstance(slope, Scalar) and slope.formula.op == "attribute":
        attribute = version.op.attribute(slope.formula.value)
        return attribute is not None and attribute.min is not None and attribute.min >= 0
    return isinstance(slope, Const) and slope.value >= 0


def _extremes(version: Version, form: Linear) -> tuple[Value, Value]:
    """The least position, and how many there are from it to the greatest."""
    space = version.space
    moves = [call("multiply", slope, call("subtract", space.extent(axis), ONE)) for axis, slope in form.slopes.items()]
    is_rising = [_is_rising(version, slope) for slope in form.slopes.values()]
    falls = (call("minimum", move, ZERO) for move, rises in zip(moves, is_rising, strict=True) if not rises)
    lengths = (move if rises else call("abs", move) for move, rises in zip(moves, is_rising, strict=True))
    return joined("add", falls, form.rest), call("add", joined("add", lengths, ZERO), ONE)


def _serves(version: Version, found: _Convolution, target: CpuTarget) -> Value:
    def at_most(value: Value, bound: Named) -> list[Value]:
        limit: Value = Const(bound.value) if isinstance(value, Const) else bound
        return [call("less_equal", value, limit), call("greater_equal", value, call("negate", limit))]

    space = version.space
    tests = [call("greater", space.extent(found.columns), ZERO)]
    for source, sliding in found.slides.items():
        form = sliding.form
        tests += at_most(form.rest, _LARGEST_START)
        for axis, slope in form.slopes.items():
            tests += [*at_most(slope, _LARGEST_SLOPE), call("greater", space.extent(axis), ZERO)]
        (first, count), size = _extremes(version, form), space.extent(source)
        tests.append(call("less_equal", count, call("add", call("multiply", size, Const(3)), _MOST_PADDING)))
        if sliding.core is not sliding.position:
            tests.append(call("greater", size, ZERO))
        if sliding.is_checked:
            # The other version reports a position that is outside.
            tests += [call("greater_equal", first, ZERO), call("less_equal", call("add", first, count), size)]
    return every(dict.fromkeys(tests))


def _padded_copy(version: Version, found: _Convolution) -> tuple[Version, Table, Linear]:
    """With the offset in it of what the take reads."""
    space, take, names = version.space, found.take, version.labels.names
    forms = {axis: Linear({axis: ONE}, ZERO) for axis in take.table.axes}
    sources = []
    for source, sliding in found.slides.items():
        form = sliding.form
        (first, count), name = _extremes(version, form), f"{source} padded"
        space = space.with_axis(Axis(name, count), before=source)
        if count.args:
            names.setdefault(count, name.replace(" ", "_"))
        sources.append(sliding.position_at(call("add", Index(name), first), version.labels))
        forms[name] = Linear(form.slopes, ZERO if first is form.rest else call("subtract", form.rest, first))
    copy = Table(Lookup(take.table, tuple(sources), take.fill), _as_stored(take, space.ordered(forms)))
    names.setdefault(copy, f"{name_for(take.table, version.labels)}_padded")
    offset = Linear({}, ZERO)
    for position, axis in enumerate(copy.over):
        offset = offset.plus(forms[axis].scaled(space.room(copy.over[position + 1 :])))
    return replace(version, space=space), copy, offset


def _as_stored(take: Lookup, axes: tuple[str, ...]) -> tuple[str, ...]:
    """In the order of the input that is copied, so that the copy's rows are its rows."""
    names = [f"{axis} padded" if axis in take.table.over else axis for axis in _order_of(take.table.source)]
    return tuple(names) if sorted(names) == sorted(axes) else axes


def _order_of(source: Value) -> list[str]:
    """Of the axes of its widest input. Those that a take puts in the place of others stand where they did."""
    for each in walk([source]):
        if isinstance(each, Load) and each.axes >= source.axes:
            return [index.axis for index in each.place.indices if isinstance(index, Index)]
        if isinstance(each, Lookup) and each.axes >= source.axes:
            moved = {axis: sorted(position.axes) for axis, position in each.positions.items()}
            return [new for old in _order_of(each.table.source) for new in moved.get(old, [old])]
    return []


def _patched(version: Version, found: _Convolution, target: CpuTarget) -> Version | None:
    version, copy, offset = _padded_copy(version, found)
    labels = version.labels
    moved = joined("add", (call("multiply", Index(axis), slope) for axis, slope in offset.slopes.items()), offset.rest)
    read = Lookup(copy, (*(ZERO for _ in copy.over[1:]), moved), None)
    sums = rewritten(found.sums, unchanged, labels, {found.take: read})
    version = version.rewritten(unchanged, {total: sums[total] for total in found.sums})
    version, runs = merged_but_in(version, read, found.pixels)
    rows = max(runs, key=lambda name: (len(runs[name]), version.space.rank(name)))
    # The other operand is then copied in longer runs.
    [read] = (each for each in version.values() if isinstance(each, Lookup) and each.table is copy)
    version, steps = merged_but_in(version, read, found.sums[0].over)
    if not (products := products_with(version, (rows,))):
        return None
    version, down = blocked(version, (rows,), products, target.products)

    def offsets(axes: tuple[str, ...], name: str) -> Table:
        table = Table(joined("add", (call("multiply", Index(axis), offset.slopes[axis]) for axis in axes), ZERO), axes)
        labels.names.setdefault(table, name)
        return table

    def rule(product: Value) -> Value | None:
        match product:
            case Product(left=Table(Lookup(table, (*_, position))), depth=depth) if table is copy:
                start = position
                for axis in (down.outer, down.inner, *depth):
                    start = at(start, axis, ZERO, labels)
                first = at(down.positions[rows], down.inner, ZERO, labels)
                own = offsets(runs[rows], "row_offsets")
                parts = tuple(part for axis in depth for part in steps[axis])
                return replace(product, left=Patches(copy, start, own, first, offsets(parts, "step_offsets")))
        return None

    version = version.rewritten(rule)
    made = [each for each in version.values() if isinstance(each, Product) and isinstance(each.left, Patches)]
    return version if len(made) == len(found.sums) else None
