"""Spares an output the buffer in which it would be put together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from opgen.loops.algebra import TRUE, ZERO
from opgen.loops.buffers import made_by, pinned_buffers
from opgen.loops.statements import (
    Body,
    Declare,
    Deposit,
    Statement,
    Store,
    body_of,
    descend,
    nests,
    vector_loop_in,
    with_body,
)
from opgen.loops.values import Buffer, Load, Place, Value, place_of
from opgen.loops.version import Version
from opgen.passes.strides import is_scattered
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Index
from opgen.targets.target import Target


def build_in_outputs(version: Version, target: Target) -> Version:
    """The records of a loop go straight to the output, or the wider buffer, that would only copy them."""
    return _without_copies(version, _is_record)


def scatter_in_outputs(version: Version, target: Target) -> Version:
    """So does the result of a scatter, unless its lanes would then lie apart."""
    return _without_copies(version, _is_scatter)


def _without_copies(version: Version, suits: Callable[[Version, Store, Buffer, list[Statement]], bool]) -> Version:
    for copy in list(descend(version.body)):
        match copy:
            case Store(_, Load(Place(Buffer() as buffer))) if _is_only_copied(version, copy, buffer):
                places = (each for each in descend(version.body) if isinstance(each, Store | Deposit))
                if suits(version, copy, buffer, [each for each in places if each.place.memory is buffer]):
                    version = version.with_body(_redirected(version.body, copy, buffer))
    return version


def _is_only_copied(version: Version, copy: Store, buffer: Buffer) -> bool:
    if copy.value is not Load(version.space.place_in(buffer), buffer.kind) or copy.place.axes != copy.value.axes:
        return False
    if buffer in pinned_buffers(version) or not set(map(Index, buffer.axes)) <= set(copy.place.indices):
        return False
    others = (each for each in descend(version.body) if each is not copy)
    read = (place_of(value) for value in walk(operand for each in others for operand in each.operands))
    return not any(place and place.memory is buffer for place in read)


def _is_record(version: Version, copy: Store, buffer: Buffer, writes: list[Statement]) -> bool:
    match writes:
        case [Store(place) as write]:
            return not place.axes.isdisjoint(version.space.steps) and _is_vacant(version, copy, write)
    return False


def _is_scatter(version: Version, copy: Store, buffer: Buffer, writes: list[Statement]) -> bool:
    deposits = [each for each in writes if isinstance(each, Deposit)]
    if not deposits or isinstance(copy.place.memory, Buffer):
        return False
    around = (nest for nest in nests(version.body) if any(each in deposits for each in nest[-1].body))
    if any(is_scattered(copy, vector.axis) for vector in map(vector_loop_in, around) if vector):
        return False
    # Deposits read what is there, and count their offsets in the buffer's own layout.
    start = copy.place.indices.index(Index(buffer.axes[0]))
    is_alike = copy.place.indices[start : start + len(buffer.axes)] == tuple(map(Index, buffer.axes))
    return (
        is_alike and copy.guard is TRUE and buffer.kind == "float" and version.is_stored_as_computed(copy.place.memory)
    )


def _is_vacant(version: Version, copy: Store, write: Statement) -> bool:
    """Whether the copy's destination is there by the time of `write`, and holds nothing else."""
    if isinstance(whole := copy.place.memory, str):
        return True
    plain = [each for each in descend(version.body) if not body_of(each)]
    is_declared = any(isinstance(each, Declare) and each.buffer is whole for each in plain[: plain.index(write)])
    return is_declared and all(each is copy for each in plain if whole in made_by(each))


def _redirected(body: Body, copy: Store, buffer: Buffer) -> Iterator[Statement]:
    output = copy.place
    for statement in body:
        match statement:
            case Store(place) if place.memory is buffer:
                own: dict[Value, Value] = dict(zip(map(Index, buffer.axes), place.indices, strict=True))
                indices = tuple(own.get(index, index) for index in output.indices)
                yield Store(output._replace(indices=indices), statement.value, copy.guard)
            case Deposit(place=place) if place.memory is buffer:
                moved = [Index(axis) for axis in buffer.axes if Index(axis) not in place.indices]
                indices = tuple(ZERO if index in moved else index for index in output.indices)
                unit = output.strides[output.indices.index(moved[-1])]
                yield replace(statement, place=output._replace(indices=indices), unit=unit)
            case Declare(declared) if declared is buffer:
                pass
            case _ if statement is copy:
                pass
            case _:
                inner = tuple(_redirected(body_of(statement), copy, buffer))
                if inner or not body_of(statement):
                    yield with_body(statement, inner)
