"""Turns statements into the tree of blocks and lines that the kernel template lays out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from opgen.emit.cpp import spelling
from opgen.emit.cpp.expressions import ELEMENTS, Block, Speller
from opgen.emit.cpp.text import PRODUCT, SUM, Text, call, infix
from opgen.loops import algebra
from opgen.loops import cpu_values as cpu
from opgen.loops import cuda_statements as cuda
from opgen.loops import statements as s
from opgen.loops import values as v
from opgen.loops.algebra import TRUE, ZERO
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import assert_never
from opgen.runtime.python.math.nodes import Index

_ACCUMULATORS = {"argmax": "ArgMax", "argmin": "ArgMin"}
_SIDES: tuple[Literal["begin"], Literal["end"]] = ("begin", "end")


@dataclass
class Piece:
    """One construct of the template, named by `kind`."""

    kind: str
    fields: dict[str, Any]
    body: list[Piece] = field(default_factory=list)


def line(code: str | Text) -> Piece:
    return Piece("line", {"code": code if isinstance(code, str) else code.code})


def reduction_name(how: v.Merge) -> str:
    return _ACCUMULATORS.get(how, how.capitalize())


class Writer:
    def __init__(self, speller: Speller, version: Version) -> None:
        self._speller, self._frame, self._space = speller, speller.frame, version.space
        swaps = (each for each in s.descend(version.body) if isinstance(each, s.Swap) and not each.is_in_place)
        self._swapped = {buffer for swap in swaps for buffer in (swap.home, swap.filled)}

    def body(self, body: s.Body, block: Block) -> list[Piece]:
        pieces: list[Piece] = []
        first_buffer = next((each for each in body if isinstance(each, s.Declare)), None)
        for statement in body:
            if statement is first_buffer:
                pieces.append(line("Scratch scratch"))
            pieces += self._statement(statement, block)
        return pieces

    def _statement(self, statement: s.Statement, block: Block) -> list[Piece]:
        def code(value: v.Value) -> str:
            return self._speller.code(value, block)

        match statement:
            case s.Store(place, value, guard):
                return [self._guarded(self._store(place, block, code(value)), guard, block)]
            case s.StorePair(place, even, odd, guard):
                start = self._speller.start(place, block)
                return [self._guarded(call("store_pair", block.lanes, start, code(even), code(odd)), guard, block)]
            case s.ToTile(place, value):
                return [line(call(f"{block.variables[place]}.set", block.variables["step in tile"], code(value)))]
            case s.Refuse(condition, message):
                return [self._guarded(call("fail_with", spelling.string(message)), condition, block)]
            case s.Define(limit, value):
                return [line(f"const int64_t {block.declare(limit, limit.name)} = {code(value)}")]
            case s.Swap(is_in_place=True):
                return []
            case s.Swap(_, home, filled):
                return [line(call("std::swap", block.variables[home], block.variables[filled]))]
            case s.Multiply():
                return [line(self._multiply(statement, block))]
            case s.Deposit(how, value=value):
                element = self._speller.element_at(statement.access, block)
                return [
                    line(call(f"deposit<{how.capitalize()}, {ELEMENTS[statement.access.kind]}>", *element, code(value)))
                ]
            case s.Sort(result, keys, length, count):
                return [
                    line(
                        call(
                            "argsort",
                            self._speller.start(result, block),
                            self._speller.start(keys, block),
                            code(length),
                            code(count),
                        )
                    )
                ]
            case s.Pad():
                return [line(self._pad(statement, block))]
            case s.GatherRow():
                return self._gather_row(statement, block)
            case s.Declare():
                return [self._declare(statement, block)]
            case s.Branch(test, body):
                return [Piece("branch", {"test": code(test)}, self.body(body, block.nested()))]
            case s.Let(name, value):
                return [Piece("let", {"code": code(value), "name": block.declare(value, name)})]
            case s.Start(carry, value):
                first = call(f"spread<{ELEMENTS[carry.kind]}>", *block.lanes_of(carry.axes), code(value))
                return [line(f"auto {block.declare(carry, f'running_{carry.name}')} = {first.code}")]
            case s.Update():
                return [line(self._update(statement, block))]
            case s.Remark(text):
                return [Piece("remark", {"text": spelling.comment(each)}) for each in text.split("\n")]
            case s.Loop():
                return [*self._accumulators(statement, block), self._loop(statement, block)]
            case s.Threads():
                return self._threads(statement, block)
            case s.InTiles((s.Loop() as loop,)):
                return [*self._accumulators(loop, block), self._tiles(loop, block)]
            case s.InTiles():
                raise AssertionError("the verifier lets only one loop stand in tiles")
            case s.PrefetchRow(place, ahead, length):
                return [self._prefetch("prefetch_row", place, ahead, block, code(length))]
            case s.PrefetchStep(place, ahead, length):
                size = [] if block.lanes_of(place.axes) else [code(length)]
                return [self._prefetch("prefetch_step", place, ahead, block, *size)]
            case s.PrefetchPanel(place):
                return [self._prefetch("prefetch_panel", place, ZERO, block)]
            case s.Remember(row):
                types = f"F, {self._frame.element(self._frame.op.tensor(row.tensor).dtype)}"
                room, name = block.namer.fresh(f"{row.tensor}_room"), block.declare(row, f"{row.tensor}_row")
                return [line(f"RoomToReread<{types}> {room}"), line(f"Reread<{types}> {name}({room})")]
            case s.Borrow(row, place, spare):
                output, offset = self._speller.pointer(place, block), self._speller.address(place, block).offset
                chosen = call("home_of_row", output, offset or "0", block.variables[spare])
                name = block.declare(row, f"{row.name}_row")
                block.variables["is apart", row] = f"{name} == {block.variables[spare]}"
                return [line(f"F* const {name} = {chosen.code}")]
            case (
                cuda.Launch() | cuda.Barrier() | cuda.Alone() | cuda.Join() | cuda.TeamScan()
                | cuda.Contract() | cuda.Part() | cuda.Give()
            ):  # fmt: skip
                raise AssertionError(f"a CPU has no `{type(statement).__name__}`")
            case _:
                assert_never(statement)

    def _declare(self, declaration: s.Declare, block: Block) -> Piece:
        buffer, element = declaration.buffer, ELEMENTS[declaration.buffer.kind]
        sizes = [self._speller.code(size, block) for size in declaration.sizes]
        sizes += [self._speller.step(*buffer.lanes)] if buffer.lanes else []
        if buffer.panels:
            sizes[-1] = f"whole_panels({sizes[-1]}, {self._speller.step(*buffer.panels)})"
        other = declaration.in_place_of
        memory = block.variables[other] if other else self._memory_for(element, sizes)
        pointer = f"{element}*" if buffer in self._swapped else f"{element}* const"
        return line(f"{pointer} {block.declare(buffer, f'{buffer.name}_buffer')} = {memory}")

    def _memory_for(self, element: str, sizes: list[str]) -> str:
        return call(f"scratch.buffer<{element}>", *sizes).code

    def _guarded(self, action: Text, guard: v.Value, block: Block) -> Piece:
        return line(action if guard is TRUE else f"if ({self._speller.code(guard, block)}) {action.code}")

    def _store(self, place: v.Place, block: Block, value: str) -> Text:
        address = self._speller.address(place, block)
        start = address.within(self._speller.pointer(place, block))
        if address.stride is None:
            return call("store", start, value)
        return call("store", block.lanes, start, value, *address.stride_argument)

    def _update(self, update: s.Update, block: Block) -> Text:
        carry, terms = update.carry, [self._speller.code(term, block) for term in update.terms]
        if update.home:
            return self._store(update.home, block, *terms)
        if carry.merge is None:
            return call("assign", block.variables[carry], *terms)
        if carry.merge in _ACCUMULATORS:
            terms.append(self._speller.code(Index(carry.axis), block))
        lanes = [block.lanes] if block.vector and carry in block.vector.carries else []
        return call(f"{block.variables[carry]}.add", *lanes, *terms)

    def _braced(self, values: Iterable[v.Value], block: Block) -> str:
        return f"{{{', '.join(self._speller.code(value, block) for value in values)}}}"

    def _pad(self, pad: s.Pad, block: Block) -> Text:
        pitch, row_stride, stride, fill = (
            self._speller.text(value, block) for value in (pad.pitch, pad.row_stride, pad.stride, pad.fill)
        )
        result, source = self._speller.start(pad.result, block), self._speller.start(pad.source, block)
        rows, columns = self._braced(pad.rows, block), self._braced(pad.columns, block)
        return call("copy_padded", result, pitch, source, rows, row_stride, columns, stride, fill)

    def _gather_row(self, row: s.GatherRow, block: Block) -> list[Piece]:
        offset, fill, *bounds = (
            self._speller.code(value, block) for value in (row.offset, row.fill, row.size, row.begin, row.end)
        )
        places = ", ".join([self._speller.start(row.positions, block), self._speller.start(row.plans, block), *bounds])
        source = self._speller.pointer(row.source, block), self._speller.address(row.source, block).offset or "0"
        result = self._speller.start(row.result, block)
        gathering = call("gather_row", result, *source, offset, f"{{{places}}}", fill)
        pieces = [self._guarded(gathering, algebra.call("invert", row.repeats), block)]
        if row.back is not ZERO:
            copying = call("repeat_row", result, self._speller.code(row.back, block), *bounds[1:])
            pieces.append(self._guarded(copying, row.repeats, block))
        return pieces

    def _multiply(self, product: s.Multiply, block: Block) -> Text:
        def matrix(each: v.Matrix) -> Text:
            strides = (self._speller.text(stride, block) for stride in each[1:])
            return call("matrix", self._speller.start(each.start, block), *strides)

        sizes = self._braced(product.sizes, block)
        keeper = (
            [self._frame.packings(product.right.start.name, product.is_repeated)] if product.may_keep_packed else []
        )
        function = "add_product" if product.adds else "multiply"
        if product.is_by_block:
            function, keeper = "multiply_by_block", [self._frame.packings_for_the_call(product.left.start.name)]
        sides = [f"kZerosOf{side}" for side, is_so in zip(("Left", "Right"), product.zeros, strict=True) if is_so]
        left, right = matrix(product.left), list[Text | str]([matrix(product.right)])
        if product.picks:
            how = "neighbours" if product.is_one_row else "by_key" if product.key else "picked"
            function = f"multiply_{how}<{' | '.join(sides) or 0}>"
            right.append(self._speller.start(product.picks, block))
            right += [self._speller.text(product.key, block)] if product.key else []
        elif sides:
            function += f"_keeping<{' | '.join(sides)}>"
        if product.offsets:
            left = call(
                "patches", *(self._speller.start(place, block) for place in (product.left.start, *product.offsets))
            )
        return call(function, matrix(product.result), left, *right, sizes, *keeper)

    def _prefetch(self, function: str, place: v.Place, ahead: v.Value, block: Block, *more: str) -> Piece:
        offset = self._speller.address(place, block).offset or Text("0")
        if ahead is not ZERO:
            offset = infix(offset, "+", self._speller.text(ahead, block))
        hint = call(function, *block.lanes_of(place.axes), self._speller.pointer(place, block), offset, *more)
        return self._guarded(
            hint, v.Present(place.name) if self._frame.op.tensor(place.name).omittable else TRUE, block
        )

    def _accumulators(self, loop: s.Loop, block: Block) -> list[Piece]:
        pieces = []
        for carry in loop.carries:
            if carry.merge is None or carry in block.variables:
                continue
            arguments = [reduction_name(carry.merge), ELEMENTS[carry.kind]]
            carriers = (nest[-1] for nest in s.nests([loop]) if carry in nest[-1].carries)
            if across := next((each for each in carriers if each.vectors), None):
                arguments += ["F", self._frame.vectors(across.axis, across.vectors)]
            else:
                arguments += [f"decltype({lanes})::kLanes" for lanes in block.lanes_of(carry.axes)]
            name = block.variables[carry] = block.namer.first_free(f"running_{carry.merge}", f"running_{carry.name}")
            pieces.append(line(f"{'Across' if across else 'Along'}<{', '.join(arguments)}> {name}"))
        return pieces

    def _loop(self, loop: s.Loop, block: Block, bounds: tuple[str, str] | None = None) -> Piece:
        begin, end = bounds or (self._speller.code(loop.begin, block), self._speller.text(loop.end, block).at(SUM))
        inner = block.inside(loop)
        sums = [block.variables[carry] for carry in loop.carries if carry.merge == "sum" and carry.kind == "float"]
        if self._space[loop.axis].is_brief:
            sums = []
        fields = {"index": inner.variables[Index(loop.axis)], "begin": begin, "end": end, "sums": sums}
        # Sums that an inner loop adds to grow by all of its steps.
        fed = [nest[-1] for nest in s.nests(loop.body) if set(nest[-1].carries) & set(loop.carries)]
        if sums and fed:
            steps = self._speller.text(fed[0].end, block)
            fields["inner_steps"] = f"{steps.at(PRODUCT)} / kWidth<F>" if fed[0].vectors else steps.code
        if loop.vectors:
            vectors = self._frame.vectors(loop.axis, loop.vectors) + ", /* peeled */ true" * loop.is_peeled
            return Piece("vector_loop", {**fields, "vectors": vectors}, self.body(loop.body, inner))
        if len(sums) > 2 and not bounds and not loop.inner_loops:
            stop = inner.namer.fresh("stop")
            return Piece("loop_in_runs", {**fields, "stop": stop}, self.body(loop.body, inner))
        return Piece("loop", fields, self.body(loop.body, inner))

    def _tiles(self, loop: s.Loop, outer: Block) -> Piece:
        block = outer.nested()
        begin, end = self._speller.code(loop.begin, block), self._speller.text(loop.end, block).at(SUM)
        index = block.inside(loop).variables[Index(loop.axis)]
        first, count = block.namer.fresh(f"first_{index}"), block.namer.fresh("steps")
        at_first = block.nested()
        at_first.variables[Index(loop.axis)] = first

        def tile(place: v.Place, method: str) -> tuple[Piece, Text]:
            name, address = block.declare(place, f"{place.name}_tile"), self._speller.address(place, at_first)
            start = address.within(self._speller.pointer(place, block))
            transfer = call(f"{name}.{method}", block.lanes, start, count, *address.stride_argument)
            return line(f"Tile<F, decltype({block.lanes})::kLanes> {name}"), transfer

        before, after = [], []
        for statement in loop.body:
            match statement:
                case s.Let(_, cpu.FromTile(place)):
                    declaration, fill = tile(place, "fill")
                    before += [declaration, line(fill)]
                case s.ToTile(place, _, guard):
                    declaration, flush = tile(place, "flush")
                    before.append(declaration)
                    after.append(self._guarded(flush, guard, block))
        block.variables["step in tile"] = f"{block.inside(loop).variables[Index(loop.axis)]} - {first}"
        steps = self._loop(loop, block, (first, f"{first} + {count}"))
        return Piece("tiles", {"first": first, "count": count, "begin": begin, "end": end}, [*before, steps, *after])

    def _threads(self, threads: s.Threads, outer: Block) -> list[Piece]:
        root = next(s.nests(threads.body))[0]
        accumulators = self._accumulators(root, outer)
        extents = [self._extent(loop, outer) for loop in threads.loops]
        fields: dict[str, Any] = {"work": self._work(threads.work, outer), "extents": extents}
        block = outer.nested()
        if root.carries:
            fields |= {side: block.declare(cpu.Share(0, side), side) for side in _SIDES}
            fields["accumulators"] = [outer.variables[carry] for carry in root.carries]
            return [*accumulators, Piece("parallel_reduce", fields, self.body(threads.body, block))]
        share = fields["share"] = block.namer.fresh("share")
        for level in range(len(threads.loops)):
            block.variables.update({cpu.Share(level, side): f"{share}[{level}].{side}" for side in _SIDES})
        return [Piece("parallel", fields, self.body(threads.body, block))]

    def _extent(self, loop: s.Shared, block: Block) -> str:
        parts = [self._speller.code(loop.extent, block)]
        if loop.vectors or loop.reused or loop.before:
            parts.append(self._speller.step(loop.axis, loop.vectors) if loop.vectors else "1")
        if loop.reused or loop.before:
            parts.append(f"/* reused */ {self._speller.code(loop.reused or ZERO, block)}")
        if loop.before:
            parts.append(f"/* before */ {' + '.join(self._work(work, block) for work in loop.before)}")
        return f"{{{', '.join(parts)}}}"

    def _work(self, work: s.Work, block: Block) -> str:
        terms = [self._work(inner, block) for inner in work.inner]
        if work.each or not terms:
            terms.insert(0, f"{max(work.each, 0.01):.2f}")
        each = f"({' + '.join(terms)})" if len(terms) > 1 else terms[0]
        return f"{self._speller.text(work.steps, block).at(PRODUCT)} * {each}"
