"""Products whose result needs no more work."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import ONE, TRUE, ZERO, call
from opgen.loops.buffers import used_by
from opgen.loops.linear import linear
from opgen.loops.statements import Body, Declare, Deposit, Loop, Multiply, Statement, Store, body_of, descend, with_body
from opgen.loops.values import Buffer, Load, Matrix, Place
from opgen.loops.version import Version
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import CpuTarget


def multiply_into_outputs(version: Version, target: CpuTarget) -> Version:
    """A product that would only be copied to an output is made there."""

    def direct(body: Body) -> Body:
        match body:
            case (*before, Multiply() as product, Loop() as copy) if output := _copied_to(version, product, copy):
                buffer = product.result.start.memory
                rest = [each for each in before if not (isinstance(each, Declare) and each.buffer is buffer)]
                if len(rest) < len(before) and not any(buffer in used_by(each) for each in rest):
                    return (*rest, replace(product, result=output))
        return tuple(with_body(each, direct(body_of(each))) for each in body)

    return version.with_body(direct(version.body))


def accumulate_in_products(version: Version, target: CpuTarget) -> Version:
    """A product that would only be added to a table is added to it as it is made."""

    def direct(body: Body) -> Body:
        body = tuple(with_body(each, direct(body_of(each))) for each in body)
        for product in [each for each in body if isinstance(each, Multiply) and not each.offsets and not each.picks]:
            buffer = product.result.start.memory
            users = [each for each in descend(body) if not body_of(each) and buffer in used_by(each)]
            if len(users) == 2 and isinstance(deposit := users[1], Deposit) and (table := _added_to(product, deposit)):
                added = replace(product, result=table, adds=True, may_keep_packed=False, is_repeated=False)
                rest = (each for each in body if not (isinstance(each, Declare) and each.buffer is buffer))
                body = _without(tuple(added if each is product else each for each in rest), deposit)
        return body

    return version.with_body(direct(version.body))


def _added_to(product: Multiply, deposit: Deposit) -> Matrix | None:
    rows, columns = product.axes[:2]
    place, value, form = deposit.place, deposit.value, linear(deposit.offset, [rows, columns])
    if deposit.how != "sum" or not isinstance(value, Load) or not form or form.slopes.keys() != {rows}:
        return None
    if value.place.indices[-2:] != (Index(rows), Index(columns)) or not deposit.place.axes <= value.axes:
        return None
    if place.indices[-1:] != (Index(columns),) or place.strides[-1] is not ONE or not form.rest.axes <= value.axes:
        return None
    start = Place(place.memory, (*place.indices[:-1], form.rest), (*place.strides[:-1], deposit.unit))
    return Matrix(start, call("multiply", form.slopes[rows], deposit.unit), ONE)


def _without(body: Body, removed: Statement) -> Body:
    """Nor the loops that held only that."""
    rest = ((each, _without(body_of(each), removed)) for each in body if each is not removed)
    return tuple(with_body(each, inner) for each, inner in rest if inner or not body_of(each))


def _copied_to(version: Version, product: Multiply, copy: Statement) -> Matrix | None:
    if product.is_one_row:
        return None
    rows, columns = product.axes[:2]
    match copy:
        case Loop(outer, body=(Loop(inner, body=(Store(place, Load(Place(Buffer() as buffer)), guard),)),)):
            is_plain = {outer, inner} == {rows, columns} and buffer is product.result.start.memory and guard is TRUE
        case _:
            return None
    if not is_plain or not version.is_stored_as_computed(place.memory) or place.stride_along(columns) is not ONE:
        return None
    moving = [index for index in place.indices if not index.axes.isdisjoint([rows, columns])]
    if len(moving) != 2 or set(moving) != {Index(rows), Index(columns)}:
        return None
    start = place._replace(indices=tuple(ZERO if index in moving else index for index in place.indices))
    return Matrix(start, place.strides[place.indices.index(Index(rows))], ONE)
