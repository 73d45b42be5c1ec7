"""Spells lowered values, and the addresses of tensors and buffers, as C++ expressions."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.emit.cpp import spelling
from opgen.emit.cpp.frame import Frame
from opgen.emit.naming import Namer
from opgen.lang.graph import Node
from opgen.lang.primitives import PRIMITIVES
from opgen.schedule.ir import BLOCK, Buffer, Loop
from opgen.schedule.values import Values, indices_of, is_const, stride_along

_COMPARISON, _SUM, _PRODUCT, _UNARY, _ATOM = range(5)
_PRECEDENCE = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT}


class Text(NamedTuple):
    code: str
    precedence: int = _ATOM

    def at(self, least: int) -> str:
        return self.code if self.precedence >= least else f"({self.code})"


class Address(NamedTuple):
    offset: str
    """Of the first lane. Empty for 0."""
    stride: str | None
    """From lane to lane; None if all lanes are the same element."""

    def within(self, pointer: str) -> str:
        return f"{pointer} + {self.offset}" if self.offset else pointer

    @property
    def stride_argument(self) -> list[str]:
        return [] if self.stride == "Stride<1>{}" else [self.stride or "Stride<0>{}"]


@dataclass
class Block:
    """What is in scope at one place in a kernel."""

    namer: Namer
    texts: ChainMap[Node, Text] = field(default_factory=ChainMap)
    indices: dict[str, str] = field(default_factory=dict)
    vector: Loop | None = None
    rereads: dict[Node, str] = field(default_factory=dict)

    def inside(self, loop: Loop) -> Block:
        namer = self.namer.child()
        wanted = (
            "i" if loop.axis.isdigit() or not any(map(str.isalpha, loop.axis)) else loop.axis.lower().partition("/")[0]
        )
        indices = {**self.indices, loop.axis: namer.fresh(wanted if wanted != loop.axis.strip(".") else f"{wanted}_i")}
        return Block(namer, self.texts.new_child(), indices, loop if loop.vectors else self.vector, {**self.rereads})

    def lanes_of(self, axes: Iterable[str]) -> list[str]:
        """The vector loop's variable, as a first argument, if it is among the axes."""
        return [self.indices[self.vector.axis]] if self.vector and self.vector.axis in axes else []


def call(function: str, *arguments: str) -> Text:
    return Text(f"{function}({', '.join(arguments)})")


class Speller:
    def __init__(self, frame: Frame, values: Values, narrow: set[Node]) -> None:
        self.frame, self.values, self.narrow = frame, values, narrow
        self.buffers: dict[Buffer, str] = {}

    def element(self, node: Node) -> str:
        return {"float": "F", "bool": "bool"}.get(node.kind) or ("int32_t" if node in self.narrow else "int64_t")

    def code(self, node: Node, block: Block) -> str:
        return self.text(node, block).code

    def extent(self, axis: str, block: Block) -> Text:
        return self.text(self.values.extent(axis), block)

    def text(self, node: Node, block: Block, table: Buffer | None = None) -> Text:
        if node in block.texts:
            return block.texts[node]
        match node.op:
            case "const":
                code = spelling.literal(node.data, "F")
                return Text(code, _UNARY if code.startswith("-") else _ATOM)
            case "formula":
                code = spelling.formula(node.data, self.frame.scalar, is_operand=True)
                return call("F", code) if node.kind == "float" else Text(code)
            case "index":
                return Text(block.indices[node.data] + (".index()" if block.lanes_of(node.axes) else ""))
            case "present":
                return Text(self.frame.presence(node.data))
            case "extent":
                return Text(self.frame.broadcast_extent(node.data))
            case "moves":
                return Text(self.frame.moves(node.data))
            case "locate":
                return Text(self.frame.locate(node.data, self.code(node.args[0], block)))
            case "load":
                return self._load(node, block)
            case "gather" | "lookup":
                return self._gather(node, block, table)
        args = self._operands(node, block)
        codes = [arg.code for arg in args]
        match node.op:
            case "convert":
                return call(f"to<{self.element(node)}>", *codes)
            case "cast":
                return call(f"cast<{self.frame.element(node.data)}, {self.element(node)}>", *codes)
            case "fused":
                return call(node.data, *codes)
            case "check":
                size = [spelling.string(node.data.axis), codes[2]] if node.data.axis else []
                return call(
                    f"checked_{node.data.fault}", *block.lanes_of(node.axes) or ["NoLanes{}"], *codes[:2], *size
                )
            case "pick":
                result = args[-1]
                for position in reversed(range(len(args) - 2)):
                    result = call("where", f"{args[0].at(_SUM)} == {position}", codes[1 + position], result.code)
                return result
        return _apply(PRIMITIVES[node.data].cpp, args)

    def _operands(self, node: Node, block: Block) -> list[Text]:
        """The arguments, with one widened if a 64-bit result would otherwise be computed in 32."""
        args = [self.text(arg, block) for arg in node.args]
        if node.kind == "int" and node not in self.narrow and node.op not in ("cast", "convert"):
            span = {"check": range(1), "pick": range(1, len(args))}.get(node.op, range(len(args)))
            integers = [position for position in span if node.args[position].kind == "int"]
            if all(
                node.args[position] in self.narrow or self._is_short_literal(node.args[position])
                for position in integers
            ):
                args[integers[0]] = call("to<int64_t>", args[integers[0]].code)
        return args

    @staticmethod
    def _is_short_literal(node: Node) -> bool:
        return node.op == "const" and abs(node.data) < 2**31

    def address(self, indices: Iterable[Node], strides: Iterable[Node], block: Block, scale: str = "") -> Address:
        """`scale` multiplies every stride."""
        indices, strides = list(indices), list(strides)
        terms = []
        for index, stride in zip(indices, strides, strict=True):
            if is_const(index, 0):
                continue
            is_lane = index.op == "index" and block.lanes_of(index.axes)
            first = [block.indices[index.data] + ".first"] if is_lane else self._factor(index, block)
            factors = [*first, *self._factor(stride, block), *filter(None, [scale])]
            if index.op == stride.op == "const" and abs(index.data * stride.data) >= 2**31:
                factors[0] = f"int64_t{{{factors[0]}}}"
            terms.append(" * ".join(factors) or "1")
        along = stride_along(block.vector.axis, indices, strides) if block.vector else None
        return Address(" + ".join(terms), self._stride(along, block, scale) if along else None)

    def _factor(self, node: Node, block: Block) -> list[str]:
        return [] if is_const(node, 1) else [self.text(node, block).at(_PRODUCT)]

    def _stride(self, node: Node, block: Block, scale: str = "") -> str:
        if node.op == "const" and not scale:
            return f"Stride<{node.data}>{{}}"
        return " * ".join([*self._factor(node, block), *filter(None, [scale])])

    def buffer_axes(self, buffer: Buffer) -> list[str]:
        return [axis for part in buffer.layout for axis in (buffer.block if part == BLOCK else [part])]

    def lane_count(self, buffer: Buffer) -> str:
        return f"kStep<F, {buffer.lanes.vectors}>" if buffer.lanes else ""

    def buffer_address(self, buffer: Buffer, block: Block, without: tuple[str, ...] = ()) -> Address:
        axes = self.buffer_axes(buffer)
        strides = {
            axis: self.values.volume(axes[position + 1 :]) for position, axis in enumerate(axes) if axis not in without
        }
        address = self.address(map(self.values.index, strides), strides.values(), block, self.lane_count(buffer))
        return address._replace(stride="Stride<1>{}") if buffer.lanes else address

    def fetch(self, buffer: Buffer, block: Block) -> Text:
        address = self.buffer_address(buffer, block)
        return self._read(f"load<{self.element(buffer.value)}>", [address.within(self.buffers[buffer])], address, block)

    @staticmethod
    def _read(function: str, where: list[str], address: Address, block: Block, *before: str) -> Text:
        if address.stride is None or block.vector is None:
            return call(function, *before, *where)
        return call(function, *before, block.indices[block.vector.axis], *where, *address.stride_argument)

    def _load(self, node: Node, block: Block) -> Text:
        tensor = self.frame.op.tensor(node.data.tensor)
        pointer, address = self.frame.tensor(tensor.name), self.address(node.args, node.data.strides, block)
        reread = f"{block.rereads[node]}.at" if node in block.rereads else None
        if tensor.default is None:
            return self._read(reread or f"load<{self.element(node)}>", [address.within(pointer)], address, block)
        default = self.code(self.values.default_of(tensor.name, node.kind), block)
        return self._read(
            reread or f"load_or<{self.element(node)}>", [pointer, address.offset or "0"], address, block, default
        )

    def _gather(self, node: Node, block: Block, table: Buffer | None) -> Text:
        offset, fill, slide = (self.code(arg, block) for arg in node.args[:3])
        if node.data.window:
            offset = call("window", offset, slide, self.code(node.data.window, block)).code
        if table:
            axes = self.buffer_axes(table)
            pointer, address = self.buffers[table], self.buffer_address(table, block, without=table.block)
            unit = self._stride(
                self.values.volume(axes[axes.index(table.block[-1]) + 1 :]), block, self.lane_count(table)
            )
        else:
            pointer, address = (
                self.frame.tensor(node.data.tensor),
                self.address(indices_of(node), node.data.strides, block),
            )
            unit = "Stride<1>{}"
        lanes = block.lanes_of(node.axes)
        stride = [address.stride or "Stride<0>{}"] if lanes else []
        return call(
            f"gather<{self.element(node)}>", *lanes, pointer, address.offset or "0", *stride, unit, offset, fill
        )


def _apply(spelt: str, args: list[Text]) -> Text:
    if spelt[0].isalpha():
        return call(spelt, *(arg.code for arg in args))
    if len(args) == 1:
        return Text(spelt + args[0].at(_ATOM), _UNARY)
    level = _PRECEDENCE.get(spelt, _COMPARISON)
    return Text(f"{args[0].at(max(level, _SUM))} {spelt} {args[1].at(level + 1)}", level)
