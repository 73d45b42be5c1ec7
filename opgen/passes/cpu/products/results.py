"""Products whose result needs no more work."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import ONE, TRUE, ZERO
from opgen.loops.buffers import used_by
from opgen.loops.statements import Body, Declare, Loop, Multiply, Statement, Store, body_of, with_body
from opgen.loops.values import Buffer, Load, Matrix, Place
from opgen.loops.version import Version
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import Target


def multiply_into_outputs(version: Version, target: Target) -> Version:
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


def _copied_to(version: Version, product: Multiply, copy: Statement) -> Matrix | None:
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
