"""Products in which each row picks its own matrix, as from a mixture of experts."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import FALSE, ZERO, at, bounded, call, every, rewritten, unchanged, where
from opgen.loops.values import (
    Buffer,
    Checked,
    Load,
    Lookup,
    Named,
    Place,
    Product,
    Reduction,
    Table,
    Value,
    View,
    place_of,
)
from opgen.loops.version import Version
from opgen.passes.blocks import Blocks, value_in_blocks
from opgen.passes.cpu.products.blocking import blocked, choose_rows
from opgen.passes.cpu.products.factors import products_with
from opgen.passes.sides import is_float_sum
from opgen.passes.takes import is_of_an_input
from opgen.runtime.python.math.graph import axes_of, walk
from opgen.runtime.python.math.nodes import Const, Index
from opgen.targets.target import CpuTarget, Products

# A block's rows are spread over the matrices, so it needs this many times as many.
_TALLER = 8


def multiply_picked(version: Version, target: CpuTarget) -> Version | list[Version]:
    """Of each block's rows, those that pick the same matrix make one product."""
    if version.is_in_blocks or version.is_for_few or version.is_rare:
        return version
    if not any(isinstance(each, Lookup) and _is_picked(each) for each in version.values()):
        return version
    own = _with_choices_outside(replace(version, labels=version.labels.copy()))
    picked, space = _picked_matrices(own), version.space
    least = Named("least to group for", target.products.least_picked_matrix)
    volumes = (space.volume(space.ordered(each.table.axes)) for each in picked)
    is_large = every(dict.fromkeys(bounded("greater_equal", each, least) for each in volumes))
    if not picked or is_large is FALSE or not (grouped := _grouped(own, picked, target)):
        return version
    return [grouped.when(is_large, "large_matrices"), version]


def _picked_matrices(version: Version) -> dict[Lookup, Reduction]:
    """Each is the only read of its input, and comes with the only sum that uses it."""
    values, found = version.values(), {}
    for matrix in values:
        if not isinstance(matrix, Lookup) or not _is_picked(matrix):
            continue
        source, [pick] = _source(matrix), matrix.indices
        reads = [each for each in values if isinstance(each, Load) and each.place.memory == source.place.memory]
        readers = [each for each in values if source in each.args or matrix.table in each.args]
        sums = [each for each in values if isinstance(each, Reduction) and _is_factor(matrix, each)]
        if len(reads) != 1 or len(readers) != 2 or len(sums) != 1:
            continue
        # Rows that share a pick by their axes, as a sequence's share its pages, are a product already.
        if pick.axes.isdisjoint(sums[0].over) and sums[0].axes <= matrix.axes:
            found[matrix] = sums[0]
    return found


def _is_picked(matrix: Lookup) -> bool:
    """Whether it is a matrix of an input, at a position that data gives."""
    source, pick = matrix.table.source, matrix.indices[0]
    if len(matrix.indices) != 1 or not matrix.fill or matrix.fill.axes or len(matrix.table.axes) < 2:
        return False
    is_by_data = bool(pick.axes) and any(isinstance(each, Load) for each in walk([pick]))
    return is_of_an_input(matrix) and is_by_data and pick.axes.isdisjoint(source.axes)


def _is_factor(matrix: Lookup, total: Reduction) -> bool:
    return is_float_sum(total) and matrix in _within(total)


def _with_choices_outside(version: Version) -> Version:
    """A sum over the depth and over a row's choices of a matrix becomes one sum within the other."""

    def rule(total: Value) -> Value | None:
        if not isinstance(total, Reduction) or not is_float_sum(total):
            return None
        picks = (each.indices[0] for each in _within(total) if isinstance(each, Lookup) and _is_picked(each))
        choices = version.space.ordered(axes_of(picks).intersection(total.over))
        depth = tuple(axis for axis in total.over if axis not in choices)
        return Reduction("sum", choices, (replace(total, over=depth),)) if choices and depth else None

    return version.rewritten(rule)


def _within(total: Reduction) -> list[Value]:
    return walk(total.terms, lambda each: () if isinstance(each, Reduction | Lookup) else each.args)


def _grouped(version: Version, picked: dict[Lookup, Reduction], target: CpuTarget) -> Version | None:
    """It is cut into blocks as if all the rows picked what the first does. Then each product is told its picks."""
    version = _with_fills_apart(version, picked)
    firsts = {matrix: _first_pick(version, matrix, total) for matrix, total in picked.items()}
    version = version.rewritten(unchanged, {matrix: _read_at(matrix, pick) for matrix, pick in firsts.items()})
    # What is left are the places of a row's few choices.
    version = replace(version, space=version.space.with_scalar(*axes_of(firsts.values())))
    if not (rows := choose_rows(version, excluded=axes_of([*firsts.values(), *(each.table for each in picked)]))):
        return None
    version, blocks = blocked(version, rows, products_with(version, rows), _taller(target.products))
    by_memory = {_source(matrix).place.memory: matrix for matrix in picked}

    def rule(product: Value) -> Value | None:
        if not isinstance(product, Product) or not isinstance(product.right, View):
            return None
        right = product.right.matrix
        matrix = by_memory.get(right.start.memory)
        if not matrix or firsts[matrix] not in right.start.indices:
            return None
        start = _with_index(right.start, firsts[matrix], ZERO)
        product = replace(product, right=View(right._replace(start=start)), picks=_picks(version, matrix, blocks))
        inner = (
            axis
            for axis in matrix.indices[0].axes & product.axes
            if version.space.rank(axis) > version.space.rank(blocks.inner)
        )
        return _with_choices_as_rows(version, product, frozenset(inner))

    version = version.rewritten(rule)
    return version if by_memory.keys().isdisjoint(_read_without_picks(version)) else None


def _with_choices_as_rows(version: Version, product: Product, choices: frozenset[str]) -> Product:
    """A row's few choices join the rows, so that each matrix is packed once for all of them."""
    (rows, columns), picks, left = product.over, product.picks, product.left
    if len(choices) != 1 or len(product.depth) != 1 or not picks or version.space.extent(*choices).axes:
        return product
    over = (rows, *choices)
    if isinstance(left, View):
        start, *strides = left.matrix
        place = Place(start.memory, (*start.indices, Index(rows), Index(*product.depth)), (*start.strides, *strides))
        left = Table(Load(place, "float"), (), picks.within)
    assert isinstance(left, Table)
    left = replace(left, over=(*over, *product.depth))
    return replace(product, over=(*over, columns), left=left, picks=replace(picks, over=over), row_axes=len(over))


def _taller(usual: Products) -> Products:
    return usual._replace(
        most_rows=usual.most_rows * _TALLER,
        least_rows=usual.least_rows * _TALLER,
        result_room=usual.result_room * _TALLER,
    )


def _read_without_picks(version: Version) -> list[str | Buffer]:
    values = version.values()
    products = [each for each in values if isinstance(each, Product)]
    operands = [*(each.left for each in products), *(each.right for each in products if not each.picks)]
    places = [each.matrix.start for each in operands if isinstance(each, View)]
    return [place.memory for place in [*places, *filter(None, map(place_of, values))]]


def _with_fills_apart(version: Version, picked: dict[Lookup, Reduction]) -> Version:
    """A row that picks no matrix has one result for all its columns."""
    unchecked = [matrix for matrix in picked if not isinstance(matrix.indices[0], Checked)]

    def rule(total: Value) -> Value | None:
        for matrix in unchecked:
            if isinstance(total, Reduction) and _is_factor(matrix, total) and matrix.fill:
                filled = rewritten([total], unchanged, version.labels, {matrix: matrix.fill})[total]
                return where(version.space.inside(matrix.positions), total, filled)
        return None

    return version.rewritten(rule)


def _first_pick(version: Version, matrix: Lookup, total: Reduction) -> Value:
    [pick] = matrix.indices
    others = axes_of(each for each in _within(total) if not each.axes >= matrix.table.axes)
    for axis in version.space.ordered(pick.axes & others):
        pick = at(pick, axis, ZERO, version.labels)
    return pick


def _source(matrix: Lookup) -> Load:
    assert isinstance(matrix.table.source, Load)
    return matrix.table.source


def _read_at(matrix: Lookup, pick: Value) -> Load:
    return replace(_source(matrix), place=_with_index(_source(matrix).place, Index(matrix.table.over[0]), pick))


def _with_index(place: Place, old: Value, new: Value) -> Place:
    return place._replace(indices=tuple(new if index is old else index for index in place.indices))


def _picks(version: Version, matrix: Lookup, blocks: Blocks) -> Table:
    stride = _source(matrix).place.stride_along(matrix.table.over[0])
    assert stride
    offset = where(version.space.inside(matrix.positions), call("multiply", matrix.indices[0], stride), Const(-1))
    picks = Table(value_in_blocks(version, offset, blocks), (blocks.inner,), version.space.extent(blocks.inner).axes)
    version.labels.names.setdefault(picks, "picks")
    return picks
