"""Matrix products, each as a kernel of its own that works in tiles."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from opgen.loops.algebra import call, every, rewritten, unchanged
from opgen.loops.cuda_statements import Contract, Give, Launch, Part
from opgen.loops.naming import name_for
from opgen.loops.space import Space
from opgen.loops.statements import Statement, Store, roots_of
from opgen.loops.values import Carried, Carry, Reduction, Value
from opgen.loops.version import Version
from opgen.passes.cuda.accesses import adjacency, read_by
from opgen.passes.cuda.storing import TAKE_LOOPS, looping, shared_with, stage, stored
from opgen.passes.sides import Sides, is_float_sum, split
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const
from opgen.targets.target import CudaTarget


class _Product(NamedTuple):
    total: Reduction
    sides: Sides
    rows: tuple[str, ...]
    columns: tuple[str, ...]


def tile_products(version: Version, target: CudaTarget) -> list[Version]:
    """Makes each matrix product in tiles, with the math before and after it. Calls with few rows stay as they are."""
    space, most = version.space, Const(target.few_rows)
    if not (products := _products(version, target)):
        return [version]
    sizes = ((space.volume(each.rows), space.volume(each.columns)) for each in products)
    are_few = every(dict.fromkeys(call("either", *(call("less_equal", size, most) for size in pair)) for pair in sizes))
    tiled = version
    while products:
        tiled = _with_tiles(tiled, products[0])
        products = _products(tiled, target)
    return [tiled] if isinstance(are_few, Const) else [version.when(are_few, "few_rows"), tiled]


def _products(version: Version, target: CudaTarget) -> list[_Product]:
    """Operands first."""
    values = walk(store.value for store in version.stores)
    found = (_as_product(value, version.space, target) for value in values if isinstance(value, Reduction))
    return [each for each in found if each]


def _as_product(total: Reduction, space: Space, target: CudaTarget) -> _Product | None:
    def is_few(axes: tuple[str, ...]) -> bool:
        volume = space.volume(axes)
        return isinstance(volume, Const) and volume.value <= target.few_rows

    if not is_float_sum(total) or len(total.terms) > 1 or not total.axes.isdisjoint(space.steps) or is_few(total.over):
        return None
    axes = space.ordered(total.axes)
    for column in reversed(axes):
        for row in (each for each in axes if each != column):
            if not (sides := split(total.terms[0], [row], column)):
                continue
            left, right = sides.left.axes, sides.right.axes
            rows, columns = space.ordered(total.axes - right), space.ordered(total.axes - left)
            if not is_few(rows) and not is_few(columns) and not (left & right).isdisjoint(total.over):
                return _Product(total, sides, rows, columns)
    return None


def _with_tiles(version: Version, product: _Product) -> Version:
    """The stores that are left come after the product, and read from memory what it and its operands have made."""
    total, labels, space = product.total, version.labels, version.space
    needed = looping([product.sides.left, product.sides.right])
    # A later launch must not add these up again, since they might then not equal a maximum that is stored here.
    needed += [each for value in walk(needed) for each in shared_with(version, value)]
    early = {value: stored(version, value) for value in dict.fromkeys(needed)}
    known: dict[Value, Value] = {value: load for value, (_, _, load) in early.items()}

    def reading(value: Value, more: dict[Value, Value]) -> Value:
        return rewritten([value], unchanged, labels, known | more)[value]

    carry = Carry(name_for(total, labels), total.over[-1], "float", total.axes)
    in_registers: dict[Value, Value] = {total: Carried(carry, "final")}
    labels.inherit(total, in_registers[total])
    direct = [
        store
        for store in version.stores
        if store.place.axes == total.axes
        and total in walk([store.value], lambda value: () if value in known else value.args)
        and not looping([reading(store.value, in_registers)])
    ]
    later = [store for store in version.stores if store not in direct]
    results = [Store(store.place, reading(store.value, in_registers), store.guard) for store in direct]
    operands = (reading(product.sides.left, {}), product.rows), (reading(product.sides.right, {}), product.columns)
    declared: list[Statement] = []
    if total in walk(roots_of(later), lambda value: () if value in known else value.args):
        kept = _worth_keeping(total, later, known)
        declaration, store, load = stored(version, kept)
        declared.append(declaration)
        results.append(Store(store.place, reading(kept, in_registers)))
        known[kept] = load

    depth = space.ordered(total.over)
    parts = [Part((own, depth), (Give(side),)) for side, own in operands]
    first, second = (
        adjacency(read_by([side]), depth[-1]) > adjacency(read_by([side]), own[-1]) for side, own in operands
    )
    body = (*parts, Part((product.rows, product.columns), tuple(results)))
    contract = Contract(carry, product.rows, product.columns, depth, product.sides.zeros, (first, second), body)
    launch = Launch(space.ordered(total.axes.difference(product.rows, product.columns)), (contract,))
    done: list[Statement] = [each for each in version.body if not isinstance(each, Store)]
    rest = [Store(store.place, reading(store.value, {}), store.guard) for store in later]
    return version.with_body([*done, *stage(early.values()), *declared, launch, *rest])


def _worth_keeping(total: Value, stores: list[Store], known: dict[Value, Value]) -> Value:
    """The last value in the chain of simple math that alone uses the product."""
    values = walk(roots_of(stores), lambda value: () if value in known else value.args)
    users = {arg: value for value in values if value not in known for arg in value.args}
    uses = Counter([*(arg for value in values if value not in known for arg in set(value.args)), *roots_of(stores)])
    kept = total
    while uses[kept] == 1 and (user := users.get(kept)) and user.axes == total.axes and user.kind == "float":
        others = [arg for arg in user.args if arg is not kept]
        if isinstance(user, TAKE_LOOPS) or any(each not in known for each in looping(others)):
            break
        kept = user
    return kept
