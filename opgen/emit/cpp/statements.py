"""Turns a loop nest into the tree of blocks and lines that the kernel template lays out."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from opgen.emit.cpp import spelling
from opgen.emit.cpp.expressions import Address, Block, Speller, Text, call
from opgen.lang.graph import Node
from opgen.schedule import ir
from opgen.schedule.costs import alternating_stores
from opgen.schedule.threads import Work, reused_rows, shared_loops, work_of

_LONGEST_INLINED = 56
_ACCUMULATORS = {"argmax": "ArgMax", "argmin": "ArgMin"}


@dataclass
class Piece:
    """One construct of the template, named by `kind`."""

    kind: str
    fields: dict[str, Any]
    body: list[Piece] = field(default_factory=list)


def _line(code: str) -> Piece:
    return Piece("line", {"code": code})


class Writer:
    def __init__(self, speller: Speller) -> None:
        self.speller, self.values = speller, speller.values
        self._accumulators: dict[Node, str] = {}
        self._bounds: dict[ir.Loop, tuple[str, str]] = {}
        """Of the loops that threads share."""
        self._homeless: dict[ir.Store, str] = {}
        """The test of whether a kept row is somewhere other than in this store's output."""
        self._tiles: dict[Node | ir.Store, tuple[str, str]] = {}
        """The tile that an access goes through, and the step within it."""

    def kernel(self, version: ir.Version, block: Block) -> list[Piece]:
        refusals = [
            Piece("refusal", {"condition": self.speller.code(condition, block), "message": spelling.string(message)})
            for condition, message in version.refusals
        ]
        buffers = [each.buffer for each in version.body if isinstance(each, ir.Declare)]
        return [*refusals, *self._allocations(buffers, block), *self._body(version.body, block, is_root=True)]

    def _allocations(self, buffers: list[ir.Buffer], block: Block) -> list[Piece]:
        """Buffers are made before the loops that they are used in, and reused by every step."""
        pieces = []
        for buffer in buffers:
            label = buffer.value.data.tensor if buffer.value.op == "load" else self.values.labels.get(buffer.value)
            name = self.speller.buffers[buffer] = block.namer.fresh(f"{label}_buffer" if label else "buffer")
            sizes = [self.speller.extent(axis, block).code for axis in self.speller.buffer_axes(buffer)]
            lanes = self.speller.lane_count(buffer)
            fields = {
                "type": self.speller.element(buffer.value),
                "name": name,
                "sizes": [*sizes, *filter(None, [lanes])],
            }
            pieces.append(Piece("buffer" if sizes else "local_buffer", fields))
        return [_line("Scratch scratch")] * any(piece.kind == "buffer" for piece in pieces) + pieces

    def _body(self, statements: list[ir.Statement], block: Block, is_root: bool = False) -> list[Piece]:
        uses = Counter(node for statement in statements for node in ir.operands(statement))
        for loop in statements:
            if isinstance(loop, ir.Loop):
                uses.update(node for inner in ir.descend(loop.body) for node in ir.operands(inner) * 2)
        pieces: list[Piece] = []
        pairs = alternating_stores(statements, block.vector.axis) if block.vector else {}
        evens = {odd: even for even, odd in pairs.items()}

        def bind(node: Node, text: Text, may_inline: bool = True) -> None:
            label = self.values.labels.get(node)
            if may_inline and uses[node] == 1 and not label and len(text.code) <= _LONGEST_INLINED:
                block.texts[node] = text
            elif uses[node]:
                wanted = label or (node.data.tensor if node.op in ("load", "gather") else "")
                name = block.namer.fresh(f"{wanted}_value" if wanted in self.values.layout.tensors else wanted)
                pieces.append(Piece("let", {"name": name, "code": text.code}))
                block.texts[node] = Text(name)

        for statement in statements:
            match statement:
                case ir.Let(node) if node in self._tiles:
                    tile, step = self._tiles.pop(node)
                    bind(node, call(f"{tile}.get", step))
                case ir.Let(node, table):
                    bind(node, self.speller.text(node, block, table))
                case ir.Fetch(node, buffer):
                    bind(node, self.speller.fetch(buffer, block))
                case ir.Keep(node, buffer):
                    pieces.append(self._keep(buffer, self.speller.code(node, block), block))
                case ir.Advance(scan, state):
                    uses[scan] += 1
                    bind(scan, self._advanced(scan, state, block), may_inline=False)
                    pieces.append(self._keep(state, block.texts[scan].code, block))
                case ir.Accumulate(reduction):
                    pieces.append(self._accumulate(reduction, block))
                case ir.Store() if statement in self._tiles:
                    tile, step = self._tiles.pop(statement)
                    pieces.append(_line(call(f"{tile}.set", step, self.speller.code(statement.value, block)).code))
                case ir.Store() if statement not in pairs:
                    pieces.append(self._store(statement, evens.get(statement), block))
                case ir.Prefetch():
                    pieces.append(self._prefetch(statement, block))
                case ir.Loop():
                    pieces += self._declare_accumulators(statement, block)
                    pieces += self._nest(statement, block) if is_root else self._loop(statement, block)
                    for reduction in statement.reductions:
                        bind(reduction, Text(f"{self._accumulators[reduction]}.result()"), may_inline=not is_root)
        return pieces

    def _write(self, pointer: str, address: Address, value: str, block: Block) -> str:
        if address.stride is None or block.vector is None:
            return call("store", address.within(pointer), value).code
        return call(
            "store", block.indices[block.vector.axis], address.within(pointer), value, *address.stride_argument
        ).code

    def _keep(self, buffer: ir.Buffer, value: str, block: Block) -> Piece:
        return _line(
            self._write(self.speller.buffers[buffer], self.speller.buffer_address(buffer, block), value, block)
        )

    def _store(self, store: ir.Store, even: ir.Store | None, block: Block) -> Piece:
        """`even` is an earlier store, held back, whose elements alternate with this one's."""
        pointer, value = self.speller.frame.tensor(store.tensor), self.speller.code(store.value, block)
        address = self.speller.address((even or store).indices, store.strides, block)
        if even and block.vector:
            lanes = block.indices[block.vector.axis]
            code = call("store_pair", lanes, address.within(pointer), self.speller.code(even.value, block), value).code
        else:
            code = self._write(pointer, address, value, block)
        tests = [pointer] * store.may_be_absent + ([self._homeless[store]] if store.home_of else [])
        return _line(f"if ({' && '.join(tests)}) {code}" if tests else code)

    def _prefetch(self, hint: ir.Prefetch, block: Block) -> Piece:
        assert block.vector
        pointer, axis = self.speller.frame.tensor(hint.tensor), block.vector.axis
        offset = self.speller.address(hint.indices, hint.strides, block).offset
        if hint.ahead:
            offset += f" + {self.speller.text(hint.ahead, block).at(2)}"
        if hint.is_panel:
            code = call("prefetch_panel", block.indices[axis], pointer, offset).code
        else:
            code = call(
                "prefetch_row", block.indices[axis], pointer, offset, self.speller.extent(axis, block).code
            ).code
        return _line(f"if ({pointer}) {code}" if self.values.op.tensor(hint.tensor).omittable else code)

    def _advanced(self, scan: Node, state: ir.Buffer, block: Block) -> Text:
        factor, term = (self.speller.text(arg, block) for arg in scan.args[:2])
        previous = self.speller.fetch(state, block).code
        if scan.args[0].op == "const" and scan.args[0].data == 1:
            return Text(f"{previous} + {term.at(2)}", 1)
        if scan.kind == "float":
            return call("multiply_add", factor.code, previous, term.code)
        return Text(f"{previous} * {factor.at(3)} + {term.at(2)}", 1)

    def _declare_accumulators(self, loop: ir.Loop, block: Block) -> list[Piece]:
        pieces = []
        for reduction in loop.reductions:
            how = reduction.data[0]
            name = self._accumulators[reduction] = block.namer.fresh(how)
            element = {"float": "F", "int": "int64_t", "bool": "bool"}[reduction.args[0].kind]
            arguments = [_ACCUMULATORS.get(how, how.capitalize()), element]
            if loop.vectors:
                pieces.append(_line(f"Across<{', '.join(arguments)}, F, {loop.vectors}> {name}"))
            else:
                lanes = [f"decltype({each})::kLanes" for each in block.lanes_of(reduction.axes)]
                pieces.append(_line(f"Along<{', '.join(arguments + lanes)}> {name}"))
        return pieces

    def _accumulate(self, reduction: Node, block: Block) -> Piece:
        how, axis = reduction.data
        operands = [*reduction.args, *([self.values.index(axis)] if how in _ACCUMULATORS else [])]
        codes = (self.speller.code(operand, block) for operand in operands)
        return _line(call(f"{self._accumulators[reduction]}.add", *block.lanes_of([axis]), *codes).code)

    def _nest(self, root: ir.Loop, block: Block) -> list[Piece]:
        """A loop outside all others, shared between threads where it can be."""
        inner = Block(block.namer.child(), block.texts)
        chain = shared_loops(root)
        fields: dict[str, Any] = {"work": self._work(work_of(root), block)}
        body = self._allocations([each.buffer for each in ir.descend(root.body) if isinstance(each, ir.Declare)], inner)
        if chain:
            share = inner.namer.fresh("share")
            for level, loop in enumerate(chain):
                self._bounds[loop] = f"{share}[{level}].begin", f"{share}[{level}].end"
            fields |= {"share": share, "extents": [self._extent(chain, level, block) for level in range(len(chain))]}
            return [Piece("parallel", fields, [*body, *self._loop(root, inner)])]
        if root.is_sequential:
            return [Piece("scope", {}, [*body, *self._loop(root, inner)])] if body else self._loop(root, inner)
        begin, end = self._bounds[root] = inner.namer.fresh("begin"), inner.namer.fresh("end")
        accumulators = [self._accumulators[reduction] for reduction in root.reductions]
        fields |= {"begin": begin, "end": end, "extent": self._extent([root], 0, block), "accumulators": accumulators}
        return [Piece("parallel_reduce", fields, [*body, *self._loop(root, inner)])]

    def _extent(self, chain: list[ir.Loop], level: int, block: Block) -> str:
        loop = chain[level]
        rest = f", kStep<F, {loop.vectors}>" if loop.vectors else ""
        if rows := reused_rows(chain, level):
            rest = f", 1, /* reused */ {rows} * {self.speller.extent(chain[-1].axis, block).at(3)}"
        return f"{{{self.speller.extent(loop.axis, block).code}{rest}}}"

    def _work(self, work: Work, block: Block) -> str:
        terms = [f"{max(work.each, 0.01):.2f}", *(self._work(inner, block) for inner in work.inner)]
        each = terms[0] if len(terms) == 1 else f"({' + '.join(terms)})"
        return f"{self.speller.extent(work.axis, block).at(2)} * {each}"

    def _loop(self, loop: ir.Loop, block: Block) -> list[Piece]:
        before = [piece for load in loop.rereads for piece in self._reread(load, block)]
        before += [self._home(each, loop, block) for each in loop.body if isinstance(each, ir.Store) and each.home_of]
        inner = block.inside(loop)
        begin, end = self._bounds.get(loop) or ("0", self.speller.extent(loop.axis, block).code)
        if loop.tiled:
            return [*before, self._tiled_steps(loop, inner, begin, end)]
        return [*before, self._steps(loop, inner, begin, end)]

    def _steps(self, loop: ir.Loop, inner: Block, begin: str, end: str) -> Piece:
        body = self._body(loop.body, inner)
        sums = [self._accumulators[each] for each in loop.reductions if each.data[0] == "sum" and each.kind == "float"]
        fields = {"index": inner.indices[loop.axis], "begin": begin, "end": end, "vectors": loop.vectors, "sums": sums}
        return Piece("vector_loop" if loop.vectors else "loop", fields, body)

    def _tiled_steps(self, loop: ir.Loop, inner: Block, begin: str, end: str) -> Piece:
        assert inner.vector
        index, lanes = inner.indices[loop.axis], inner.indices[inner.vector.axis]
        first, count = (inner.namer.fresh(f"{index}_{part}") for part in ("first", "count"))
        at_first = replace(inner, indices={**inner.indices, loop.axis: first})
        before, after = [], []
        for access in loop.tiled:
            tensor, indices, strides = ir.place_of(access)
            pointer, address = self.speller.frame.tensor(tensor), self.speller.address(indices, strides, at_first)
            tile = inner.namer.fresh(f"{tensor}_tile")
            self._tiles[access] = tile, f"{index} - {first}"
            arguments = lanes, address.within(pointer), count, *address.stride_argument
            before.append(_line(f"Tile<F, decltype({lanes})::kLanes> {tile}"))
            if isinstance(access, ir.Store):
                after.append(_line(f"if ({pointer}) " * access.may_be_absent + call(f"{tile}.flush", *arguments).code))
            else:
                before.append(_line(call(f"{tile}.fill", *arguments).code))
        steps = self._steps(loop, inner, first, f"{first} + {count}")
        return Piece("tiles", {"first": first, "count": count, "begin": begin, "end": end}, [*before, steps, *after])

    def _reread(self, load: Node, block: Block) -> list[Piece]:
        tensor = self.values.op.tensor(load.data.tensor)
        reader, room = (
            f"Reread<F, {self.speller.frame.element(tensor.dtype)}>",
            block.namer.fresh(f"{tensor.name}_room"),
        )
        name = block.rereads[load] = block.namer.fresh(f"{tensor.name}_row")
        return [_line(f"typename {reader}::Room {room}"), _line(f"{reader} {name}({room})")]

    def _home(self, store: ir.Store, loop: ir.Loop, block: Block) -> Piece:
        """From here on, the kept row is reached through a pointer that may lead into the output."""
        assert store.home_of
        buffer = self.speller.buffers[store.home_of]
        row = self.speller.buffers[store.home_of] = block.namer.fresh(f"{store.tensor}_row")
        self._homeless[store] = f"{row} == {buffer}"
        start = [self.values.const(0) if loop.axis in index.axes else index for index in store.indices]
        offset = self.speller.address(start, store.strides, block).offset or "0"
        return _line(f"F* const {row} = home_of_row({self.speller.frame.tensor(store.tensor)}, {offset}, {buffer})")
