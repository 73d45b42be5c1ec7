"""Cuts matrix products into blocks, so that the math around them runs while they are in cache."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import ONE, call, joined
from opgen.loops.naming import name_for
from opgen.loops.space import INNER, OUTER
from opgen.loops.statements import Declare, Multiply, Statement, axes_entered, body_of, descend, with_body
from opgen.loops.values import (
    WHOLE_LOOPS,
    Buffer,
    Entry,
    Limit,
    Load,
    Lookup,
    Named,
    Product,
    Reduction,
    Scattered,
    Table,
    Value,
    View,
)
from opgen.loops.version import Version
from opgen.passes.blocks import (
    Blocks,
    bound_by,
    in_blocks,
    merged_in_table,
    merges_in_blocks,
    rows_in_blocks,
    stores_in_blocks,
    users_of,
)
from opgen.passes.cpu.products.batches import with_batch_last
from opgen.passes.cpu.products.biases import with_sharers_inside
from opgen.passes.cpu.products.chains import chain_along, with_running_maximum
from opgen.passes.cpu.products.factors import (
    as_product,
    columns_for,
    lies_along_rows,
    panel_columns,
    products_with,
    row_multiple,
    shared_by_gathers,
    view_of,
)
from opgen.passes.cpu.products.short_columns import with_columns_joined
from opgen.passes.cpu.products.slabs import in_slabs
from opgen.passes.cpu.products.unpacked import with_integers_in_tiles
from opgen.passes.sides import is_float_sum, split
from opgen.runtime.python.math.graph import NO_AXES, axes_of, walk
from opgen.runtime.python.math.nodes import Const, Convert, Index, Pointwise
from opgen.targets.target import CpuTarget, Products

# Enough for threads to share.
_LEAST_BLOCKS, _LEAST_ROW_BLOCKS = Named("least blocks", 8), Named("least row blocks", 4)
_LEAST_ROWS_TO_STORE = Named("least rows to store weights", 13)


def block_products(version: Version, target: CpuTarget) -> Version | list[Version]:
    """Runs each sum of products that has rows and columns as a matrix product, a block at a time."""
    if version.is_in_blocks:
        return version
    if channels := _channels_of_samples(version):
        version = replace(version, space=version.space.moved_last(channels))
    if not (rows := choose_rows(version)):
        return version
    products = products_with(version, rows)
    cut, _ = blocked(version, rows, products, target.products)
    is_given = all(_is_right_an_input(version, each, rows, columns) for each, columns in products.items())
    is_given = is_given or all(isinstance(each.right, View) for each in cut.values() if isinstance(each, Product))
    has_integer_blocks = any(_is_of_integer_blocks(version, each) for each in products)
    if is_given and not has_integer_blocks and (batched := with_batch_last(version, rows, products, target.products)):
        return batched
    joined = None if has_integer_blocks else with_columns_joined(version, rows, products, target.products)
    cuts = [joined, cut] if joined else [cut]
    if is_given and not has_integer_blocks:
        return cuts
    # Storing a computed operand would cost more than a few rows take to use it, and so would many short products.
    few = replace(version, space=version.space.with_short(*rows))
    test = call("less", version.space.volume(rows), Named("least rows to pack", target.products.few_rows))
    if has_integer_blocks or not (tiled := with_integers_in_tiles(version, rows, products)):
        return [few.when(test, f"few_{rows[-1]}"), *cuts]
    is_single, are_some = (call("less", version.space.volume(rows), most) for most in (Const(2), _LEAST_ROWS_TO_STORE))
    return [few.when(is_single, f"few_{rows[-1]}"), tiled.when(are_some, f"some_{rows[-1]}"), cut]


def keep_constants_packed(version: Version, target: CpuTarget) -> Version:
    """An input that is the right operand of a product is packed once for the session, if the model fixes it."""

    def marked(statement: Statement, around: frozenset[str]) -> Statement:
        if not isinstance(statement, Multiply):
            around = around.union(axes_entered(statement))
            return with_body(statement, (marked(each, around) for each in body_of(statement)))
        # Otherwise the parts that are asked for would change with the values of other inputs.
        is_steady = not any(isinstance(value, Limit | Load) for value in walk(statement.operands))
        may_keep = (
            is_steady and not (statement.key or statement.is_one_row) and isinstance(statement.right.start.memory, str)
        )
        steps, right = around & version.space.steps, statement.right
        is_repeated = may_keep and bool(steps) and steps.isdisjoint(right.start.axes)
        # One whose elements all lie apart is slow to pack.
        is_apart = ONE not in (right.stride, right.depth_stride)
        is_repeated |= may_keep and is_apart and not steps and not around <= right.start.axes
        return replace(statement, may_keep_packed=may_keep, is_repeated=is_repeated)

    return version.with_body(marked(each, NO_AXES) for each in version.body)


def keep_left_packed(version: Version, target: CpuTarget) -> Version:
    """Where each block of the right operand is computed and used once, a short left one is packed in its place."""
    whole = {each.buffer for each in version.body if isinstance(each, Declare)}
    # What is packed is found again by its address, so nothing else may ever lie there.
    is_single = (
        sum(isinstance(each, Multiply) and each.left.start.memory in whole for each in descend(version.body)) < 2
    )

    def suits(product: Multiply) -> bool:
        left, right = product.left.start, product.right.start.memory
        is_plain = not (product.adds or product.offsets or product.picks or any(product.zeros))
        if not is_plain or product.right.depth_stride is not ONE:
            return False
        is_steady = isinstance(left.memory, str) or (is_single and left.memory in whole and not version.space.steps)
        return is_steady and isinstance(right, Buffer) and left.axes.isdisjoint(right.within) and bool(right.within)

    def marked(statement: Statement) -> Statement:
        if isinstance(statement, Multiply) and suits(statement):
            return replace(statement, is_by_block=True)
        return with_body(statement, map(marked, body_of(statement)))

    return version.with_body(map(marked, version.body))


def _is_right_an_input(version: Version, product: Reduction, rows: tuple[str, ...], columns: str) -> bool:
    sides = split(product.terms[0], rows, columns)
    return bool(sides and view_of(version, sides.right, columns, product.over))


def _is_of_integer_blocks(version: Version, product: Reduction) -> bool:
    is_widened = any(isinstance(each, Convert) for each in product.terms[0].args)
    return is_widened and any(map(is_float_sum, users_of(version, {product})))


def _left_if_only_right_is_computed(version: Version, product: Reduction, columns: str, rows: str) -> View | None:
    sides = split(product.terms[0], [rows], columns)
    assert sides
    left, right = view_of(version, sides.left, rows, product.over), view_of(version, sides.right, columns, product.over)
    return None if right else left


def _channels_of_samples(version: Version) -> str | None:
    """The axis of a product along which it meets samples whose positions come from data. Lanes should run along it."""
    values = version.values()
    for product in (each for each in values if isinstance(each, Reduction) and _rows_of(version, each)):
        operands = set[Value](walk([product]))
        for sample in (each for each in values if isinstance(each, Lookup | Scattered) and each not in operands):
            positions = sample.indices if isinstance(sample, Lookup) else sample.positions
            moving = [each for each in positions if any(isinstance(part, Load) for part in walk([each]))]
            own = sample.axes if isinstance(sample, Lookup) else sample.term.axes
            shared = version.space.ordered(product.axes & own - axes_of(moving) - {OUTER, INNER})
            if len(product.axes & axes_of(moving)) > 1 and shared:
                return shared[-1]
    return None


def choose_rows(version: Version, excluded: frozenset[str] = NO_AXES) -> tuple[str, ...]:
    """Those of the last product, outermost first. The others are products only if they have the same rows."""
    reductions = (value for value in reversed(version.values()) if isinstance(value, Reduction))
    return next(filter(None, (_rows_of(version, reduction, excluded) for reduction in reductions)), ())


def _rows_of(version: Version, reduction: Reduction, excluded: frozenset[str] = NO_AXES) -> tuple[str, ...]:
    space = version.space
    axes = space.ordered(reduction.axes - excluded - {OUTER})
    if not (found := {axis: columns for axis in axes if (columns := columns_for(reduction, [axis], space))}):
        return ()
    users = users_of(version, {reduction})
    whole = bound_by(user for user in users if not merges_in_blocks(user))

    loads = (each.place.indices for each in reduction.terms[0].args if isinstance(each, Load))
    matrix_rows = axes_of(indices[-2] for indices in loads if len(indices) > 2)

    def is_sampled(axis: str) -> bool:
        sides = split(reduction.terms[0], [axis], found[axis])
        return bool(sides and shared_by_gathers(sides.left, reduction.over))

    def preference(axis: str) -> tuple[bool, bool, bool, bool, int, int]:
        is_stored_so = any(store.place.indices[-1:] == (Index(found[axis]),) for store in version.stores)
        is_long = not (space[axis].is_often_short or space[found[axis]].is_often_short)
        # The rows of an input's own matrices are likelier to be many than a batch's are.
        is_free = axis not in bound_by(users) or axis in matrix_rows
        return is_free, is_long, is_sampled(axis), is_stored_so, space.rank(found[axis]), space.rank(axis)

    if not (last := max((axis for axis in found if axis not in whole), key=preference, default=None)):
        return ()
    # Other axes of the same operand add to its rows, unless lanes along the last one are needed to compute it.
    products, bound = products_with(version, (last,)), bound_by(version.values())
    joint = tuple(axis for axis in found if axis not in bound and products_with(version, (axis, last)) == products)
    sides = split(reduction.terms[0], [last], found[last])
    is_computed_along = (
        sides and isinstance(sides.left, Pointwise) and lies_along_rows(version, sides.left, last, reduction.over)
    )
    needs_lanes = is_sampled(last) or is_computed_along
    return joint if last in joint and not needs_lanes and products_with(version, joint) == products else (last,)


def blocked(
    version: Version, rows: tuple[str, ...], products: dict[Reduction, str], sizes: Products
) -> tuple[Version, Blocks]:
    """With how its rows are cut."""
    columns = list(dict.fromkeys(products.values()))
    is_free = len(columns) == 1 and bound_by(users_of(version, products)).isdisjoint([*rows, *columns])
    chained = next((axis for axis in columns if chain_along(version, axis, rows)), None)
    room = Named("result room", sizes.result_room)
    most: Value = Named("most rows", sizes.chained_rows if chained and len(columns) > 1 else sizes.most_rows)
    if not is_free and (whole := [version.space.extent(axis) for axis in columns if axis != chained]):
        fitting = call("floor_divide", room, call("maximum", joined("add", whole[1:], whole[0]), ONE))
        # A long sum's result is worth a trip to the last cache, if the right operand is then packed less often.
        depth = joined("minimum", [version.space.volume(each.over) for each in products], most)
        fitting = fitting if chained else call("maximum", fitting, call("floor_divide", depth, Const(2)))
        most = call("clip", fitting, Named("least rows", sizes.least_rows), most)
    if not is_free and (len(columns) == 1 or not chained):
        # Threads have only the rows to share.
        even = call("ceiling_divide", version.space.volume(rows), _LEAST_ROW_BLOCKS)
        most = call("clip", even, Named("least rows", sizes.least_rows), most)
    height = call("block_length", version.space.volume(rows), most, row_multiple(sizes))
    # A mask hides whole blocks if the last axis moves slowest. Otherwise memory's own order is the best.
    version, down = in_blocks(version, rows, height, is_last_fastest=is_free)
    version = rows_in_blocks(version, down, products, columns)

    if is_free:
        total = version.space.extent(columns[0])
        least = call("ceiling_divide", _LEAST_BLOCKS, call("maximum", version.space.extent(down.outer), ONE))
        most = call("minimum", call("floor_divide", room, height), call("ceiling_divide", total, least))
        panel = panel_columns(sizes)
        width = call("block_length", total, most, panel)
        cut = products_with(version, (down.inner,)).items()
        lefts = [_left_if_only_right_is_computed(version, *each, down.inner) for each in cut]
        # A transposed left operand is copied for each block of columns, so those must not be narrow.
        if all(left and left.matrix.depth_stride is ONE for left in lefts):
            width = Named("computed columns", sizes.computed_columns)
        version, across = in_blocks(version, (columns[0],), width)
        if all(lefts):
            # Each panel is then computed once, and used by all the rows while it is in cache.
            version = replace(version, space=version.space.moved(across.outer, before=down.outer))
        version = stores_in_blocks(version, across, products_with(version, (down.inner,)))
    elif chained and (chain := chain_along(version, chained, (down.inner,))):
        version = with_running_maximum(with_sharers_inside(version, chained, down), chain, down, sizes)

    version, slabs = in_slabs(version, down.inner, sizes) if is_free else (version, "")

    def to_product(value: Value) -> Value | None:
        if not isinstance(value, Reduction) or not (axis := columns_for(value, [down.inner], version.space)):
            return None
        product = as_product(version, value, down.inner, axis)
        if slabs in product.axes and isinstance(product.left, Table):
            # Made once for all the blocks of columns, it would be kept for every slab.
            product = replace(product, left=replace(product.left, within=product.axes))
        version.labels.inherit(value, product)
        return Entry(product)

    return _with_products_merged(version.rewritten(to_product)), down


def _with_products_merged(version: Version) -> Version:
    """A reduction over many products takes in each as it is made, so that they are never all stored."""

    def rule(value: Value) -> Value | None:
        if not isinstance(value, Reduction) or not merges_in_blocks(value):
            return None
        [term] = value.terms
        for each in walk([term], lambda part: () if isinstance(part, WHOLE_LOOPS) else part.args):
            if isinstance(each, Product) and each.axes.issuperset(value.over) and value.axes.issuperset(each.over):
                for axis in reversed(value.over):
                    term = merged_in_table(name_for(value, version.labels), value.how, term, axis, each.over)
                return term
        return None

    return version.rewritten(rule)
