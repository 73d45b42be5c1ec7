"""Products that sum one costly value along its rows and along its columns, as the gradients of attention do."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from opgen.loops.algebra import ONE, TRUE, call, can_fail, rewritten, unchanged
from opgen.loops.space import OUTER, Axis, Space
from opgen.loops.values import WHOLE_LOOPS, Entry, Load, Named, Product, Reduction, Scattered, Table, Value
from opgen.loops.version import Version
from opgen.passes.blocks import Blocks, bound_by, in_blocks, stores_in_blocks, users_of, value_in_blocks
from opgen.passes.cpu.products.factors import as_product, columns_for, is_product, panel_columns, row_multiple
from opgen.passes.cpu.products.masks import columns_seen
from opgen.passes.sides import is_float_sum
from opgen.runtime.python.math.graph import axes_of, walk
from opgen.runtime.python.math.nodes import Const, Index, Pointwise, Scan
from opgen.targets.target import CpuTarget, Products

# Where there is no batch for threads to share, each part of the blocks adds to a result of its own.
_MOST_PARTS, _BLOCKS_IN_A_PART = Named("most parts", 8), Named("blocks in a part", 8)


class _Crossing(NamedTuple):
    rows: str
    columns: str
    sums: tuple[Reduction, ...]
    """All that reads the value."""
    shared: frozenset[str]
    """The value's axes."""

    @property
    def batch(self) -> frozenset[str]:
        return self.shared.intersection(*(each.axes for each in self.sums))


class _Cut(NamedTuple):
    down: Blocks
    across: Blocks
    outer: Blocks
    """The one of those whose loop is outside."""
    terms: dict[Reduction, Value]
    """Of each sum, within one block."""


def block_crossing_products(version: Version, target: CpuTarget) -> Version:
    """Computes each block of the value once, and adds its share to every sum, so that it is never stored whole."""
    whole = version.rewritten(_with_batch_summed_last)
    found = (_crossing(whole, rows, columns) for rows, columns in _candidates(whole))
    if not (crossing := next(filter(None, found), None)):
        return version
    version, cut = _cut(whole, crossing, target.products)
    known: dict[Value, Value] = {}
    finished: set[Value] = set()
    for total in crossing.sums:
        is_finished = _is_finished_in_blocks(whole, total, cut.outer)
        known[total] = _accumulated(version, crossing, total, cut, is_finished)
        if not crossing.batch.isdisjoint(bound_by(users_of(whole, {total}))):
            # What sums it over the batch runs in a later nest, which would need every block again.
            known[total] = Entry(Table(known[total], version.space.ordered(known[total].axes)))
        version.labels.inherit(total, known[total])
        finished |= {known[total]} if is_finished else set()
    version = stores_in_blocks(version.rewritten(unchanged, known), cut.outer, finished)
    return version if cut.outer is cut.down else _in_parts(version, cut)


def _with_batch_summed_last(total: Value) -> Value | None:
    """As in the gradient of a slope on the scores. Summed first, the batch would be walked within each block."""
    if not isinstance(total, Reduction) or not is_float_sum(total) or len(total.over) < 2:
        return None
    [term] = total.terms
    match term:
        case Pointwise("multiply", (Reduction("sum", batch, (value,)) as inner, factor)):
            is_of_indices = not any(isinstance(each, Load) for each in walk([factor]))
            if is_of_indices and inner.axes == term.axes and factor.axes.isdisjoint(batch):
                return replace(inner, terms=(replace(total, terms=(call("multiply", value, factor),)),))
    return None


def _candidates(version: Version) -> list[tuple[str, str]]:
    """Rows and columns, the likeliest first."""
    space, first = version.space, version.op.inputs[0].axes if version.op.inputs else ()
    ranks = {}
    for product in (value for value in version.values() if isinstance(value, Reduction)):
        for rows in product.axes - {OUTER}:
            if columns_for(product, [rows], space) and product.over[-1] != OUTER:
                is_first = rows in first or rows not in version.op.sizes
                ranks[rows, product.over[-1]] = len(product.axes), is_first, space.rank(rows), product.over[-1]
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def _crossing(version: Version, rows: str, columns: str) -> _Crossing | None:
    both, values = {rows, columns}, version.values()
    inside = [value for value in values if value.axes >= both]
    sums = [value for value in values if not value.axes >= both and any(arg.axes >= both for arg in value.args)]
    if any(store.place.axes >= both for store in version.stores) or any(isinstance(each, Scan) for each in inside):
        return None
    exits = [each for each in sums if isinstance(each, Reduction) and is_float_sum(each)]
    if len(exits) < len(sums) or any(value in exits for value in walk(inside)):
        return None
    down, across = ({*walk(each for each in exits if axis in each.axes)} for axis in (rows, columns))
    if not (costly := [each for each in inside if isinstance(each, Reduction) and each in down and each in across]):
        return None
    return _Crossing(rows, columns, tuple(exits), axes_of(costly))


def _cut(version: Version, crossing: _Crossing, sizes: Products) -> tuple[Version, _Cut]:
    rows, columns, space = crossing.rows, crossing.columns, version.space
    multiple = row_multiple(sizes)
    most = Named("crossing rows", sizes.chained_rows if crossing.batch else sizes.most_rows)
    version, down = in_blocks(version, (rows,), call("block_length", space.extent(rows), most, multiple))
    terms = [value_in_blocks(version, each.terms[0], down) for each in crossing.sums]
    end, sure = (None, []) if any(map(can_fail, terms)) else columns_seen(version, terms, columns, down)
    # Without a batch the operands outgrow the cache, and a longer block reads them less often.
    most = Named("crossing columns", sizes.crossing_columns if crossing.batch else sizes.packed_depth)
    panel = panel_columns(sizes)
    version, across = in_blocks(version, (columns,), call("block_length", space.extent(columns), most, panel), end)
    outer, inner = (down, across) if crossing.batch or end else (across, down)
    space = version.space
    # The axes that only the inner sums keep are walked within each outer block.
    first = min((*crossing.shared - crossing.batch, inner.outer), key=space.rank) if outer is across else inner.outer
    if space.rank(outer.outer) > space.rank(first):
        space = space.moved(outer.outer, before=first)
    held: dict[Value, Value] = dict.fromkeys(sure, TRUE)
    done = rewritten(terms, unchanged, version.labels, held)
    in_both = (value_in_blocks(version, done[term], across) for term in terms)
    return replace(version, space=space), _Cut(down, across, outer, dict(zip(crossing.sums, in_both, strict=True)))


def _is_finished_in_blocks(version: Version, total: Reduction, outer: Blocks) -> bool:
    """Whether each outer block completes its own part of the sum, and can store it."""
    users = users_of(version, {total})
    return total.axes >= outer.positions.keys() and not any(isinstance(each, (*WHOLE_LOOPS, Scan)) for each in users)


def _accumulated(version: Version, crossing: _Crossing, total: Reduction, cut: _Cut, is_finished: bool) -> Value:
    space, labels = version.space, version.labels
    term = _with_products(version, crossing, cut.terms[total], cut)
    own, other = (cut.across, cut.down) if crossing.columns in total.axes else (cut.down, cut.across)
    part: Value = Reduction("sum", (other.inner,), (term,))
    labels.inherit(total, part)
    if isinstance(part, Reduction) and (columns := columns_for(part, [own.inner], space)):
        product = _product(version, crossing, part, own.inner, columns, cut)
        if isinstance(product.left, Table):
            # Both directions read one copy of the block.
            product = replace(product, left=replace(product.left, over=(cut.down.inner, cut.across.inner)))
        labels.inherit(total, product)
        part = Entry(product)
    elif not total.axes <= crossing.shared:
        part = Reduction("sum", (other.inner,), (_with_blocks_stored(version, crossing, term, cut),))
        labels.inherit(total, part)
    elif own is cut.across and term.axes >= {own.inner, other.inner}:
        # Summed as it is computed, the block would be walked down its columns.
        over = cut.down.inner, cut.across.inner
        block = Table(term, over, axes_of(map(space.extent, over)))
        part = Entry(Table(Reduction("sum", (other.inner,), (Entry(block),)), (own.inner,)))

    kept = space.ordered(total.axes - crossing.shared)
    summed = set(total.over) - {crossing.rows, crossing.columns}
    positions: dict[str, Value] = {own.inner: Index(own.inner)}
    if not is_finished:
        others = space.ordered(total.axes & crossing.shared - crossing.batch - own.positions.keys())
        positions = {**{axis: Index(axis) for axis in others}, **own.positions}
        summed |= {*others, own.outer}
    consumed = space.ordered({*summed, other.outer, own.inner})
    table = Scattered("sum", part, (*positions, *kept), (*positions.values(), *map(Index, kept)), consumed, kept, True)
    labels.inherit(total, table)
    [axis] = own.positions
    return Reduction("sum", (axis,), (Entry(table),)) if axis in total.over else Entry(table)


def _with_blocks_stored(version: Version, crossing: _Crossing, term: Value, cut: _Cut) -> Value:
    """For a sum with axes of its own, along which lanes will run. What lacks those is computed first, on vectors."""
    over = cut.down.inner, cut.across.inner
    shared = crossing.shared.union(over, [cut.down.outer, cut.across.outer])
    parts = walk([term], lambda each: () if each.axes <= shared else each.args)
    blocks: dict[Value, Value] = {
        each: Entry(Table(each, over, axes_of(map(version.space.extent, over))))
        for each in parts
        if isinstance(each, Pointwise) and each.kind == "float" and shared >= each.axes >= set(over)
    }
    return rewritten([term], unchanged, version.labels, blocks)[term]


def _with_products(version: Version, crossing: _Crossing, term: Value, cut: _Cut) -> Value:
    rows, columns = cut.down.inner, cut.across.inner

    def rule(value: Value) -> Value | None:
        if not isinstance(value, Reduction) or not is_product(value, [rows], columns, version.space):
            return None
        product = _product(version, crossing, value, rows, columns, cut)
        version.labels.inherit(value, product)
        return Entry(product)

    return rewritten([term], rule, version.labels)[term]


def _product(version: Version, crossing: _Crossing, total: Reduction, rows: str, columns: str, cut: _Cut) -> Product:
    product = as_product(version, total, rows, columns)
    if isinstance(right := product.right, Table) and {cut.down.outer, cut.across.outer} <= right.axes:
        # Made once for some outer loop, it would be kept for every pair of blocks.
        outer = crossing.shared - {crossing.rows, crossing.columns}
        return replace(product, right=replace(right, within=right.within | outer))
    return product


def _in_parts(version: Version, cut: _Cut) -> Version:
    """Groups the outer blocks into parts, which threads can share."""
    blocks, parts, space = cut.outer.outer, f"{cut.outer.outer} part", version.space
    count = space.extent(blocks)
    wanted = call("clip", call("floor_divide", count, _BLOCKS_IN_A_PART), Const(2), _MOST_PARTS)
    length = call("maximum", call("ceiling_divide", count, wanted), ONE)
    first, total = call("multiply", Index(parts), length), call("ceiling_divide", count, length)
    here = call("minimum", length, call("subtract", count, first))
    version.labels.names.update({length: "blocks_per_part", first: "first_block", total: "parts", here: "blocks_here"})
    space = Space(
        tuple(each._replace(extent=here, most=length) if each.name == blocks else each for each in space.axes)
    )
    version = replace(version, space=space.with_axis(Axis(parts, total, is_scalar=True), before=blocks))

    def rule(value: Value) -> Value | None:
        match value:
            case Table(within=within) if blocks in within:
                return replace(value, within=within | {parts})
            case Entry(Scattered(consumed=consumed, is_inside=True) as table) if blocks in consumed:
                return Reduction("sum", (parts,), (Entry(Table(value, (parts, *table.over))),))
        return None

    return version.rewritten(rule, {Index(blocks): call("add", first, Index(blocks))})
