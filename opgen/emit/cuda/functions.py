"""A version as its kernels, and the host function that launches them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from opgen.emit.cpp import spelling
from opgen.emit.cpp.expressions import ELEMENTS, Block
from opgen.emit.cpp.statements import Piece, Writer, line
from opgen.emit.cpp.text import call
from opgen.emit.cuda.expressions import HostSpeller, KernelSpeller
from opgen.emit.cuda.frame import HostFrame
from opgen.emit.cuda.kernels import KernelWriter
from opgen.loops import statements as s
from opgen.loops import values as v
from opgen.loops.algebra import factors_of, product
from opgen.loops.buffers import made_by, used_by
from opgen.loops.cuda_statements import Contract, Launch
from opgen.loops.lower import size_of
from opgen.loops.version import Version
from opgen.passes.cuda.teams import team_lengths
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Scalar


def function(version: Version, name: str, purpose: str) -> dict[str, Any]:
    frame = HostFrame(version.op)
    writer, block = _HostWriter(frame, version, name), Block(frame.namer)
    body = writer.body(version.body, block)
    return {
        "name": name,
        "purpose": spelling.comment(purpose),
        "frame": frame,
        "counts": writer.counts(block),
        "kernels": writer.kernels,
        "body": body,
        "cases": [],
    }


class _HostWriter(Writer):
    def __init__(self, frame: HostFrame, version: Version, name: str) -> None:
        super().__init__(HostSpeller(frame), version)
        self._host, self._version, self._name = frame, version, name
        self.kernels: list[dict[str, Any]] = []

    def body(self, body: s.Body, block: Block) -> list[Piece]:
        pieces: list[Piece] = []
        for statement in body:
            pieces += (
                [self._launch(statement, block)] if isinstance(statement, Launch) else self._statement(statement, block)
            )
        return pieces

    def _memory_for(self, element: str, sizes: list[str]) -> str:
        return f"device.buffer<{element}>({{{', '.join(sizes)}}})"

    def counts(self, block: Block) -> str:
        """Of the elements of each tensor and the indices of each axis, but for those that divide another."""
        op, space = self._version.op, self._space
        volumes = [product(size_of(op, axis) for axis in tensor.axes) for tensor in op.tensors]
        looped = {axis for each in s.descend(self._version.body) for axis in s.axes_entered(each)}
        factors = {each: Counter(factors_of(each)) for each in [*volumes, *map(space.extent, space.ordered(looped))]}
        largest = (each for each, own in factors.items() if not any(own < other for other in factors.values()))
        return self._braced(largest, block)

    def _launch(self, launch: Launch, block: Block) -> Piece:
        frame, parameters = self._host, dict[str, str]()
        written, used = made_by(launch), used_by(launch)
        for buffer in (each for each in block.variables if isinstance(each, v.Buffer) and each in used):
            parameters[block.variables[buffer]] = (
                f"{'const ' * (buffer not in written)}{ELEMENTS[buffer.kind]}* __restrict__"
            )
        self._name_scalars(launch, block)
        with frame.recording(parameters):
            pieces = KernelWriter(frame, self._version, launch).pieces(block)
        name, types = f"kernel_{self._name}_{len(self.kernels) + 1}", ["F", *frame.type_variables]
        ordered = dict(sorted(parameters.items(), key=lambda each: "*" not in each[1]))
        is_tiled = any(isinstance(each, Contract) for each in launch.body)
        self.kernels.append({"name": name, "parameters": ordered, "body": pieces, "is_tiled": is_tiled})
        wide = f"kWide<{', '.join(['F', *dict.fromkeys(self._float_elements())])}>"
        work = self._work_of(launch, wide, block)
        modes = f"int32_t, {wide if wide in work else 1}", "int64_t, 1"
        return line(call("device.launch", *(f"{name}<{mode}, {', '.join(types)}>" for mode in modes), work, *ordered))

    def _float_elements(self) -> Iterable[str]:
        op, combination = self._version.op, self._version.combinations[0]
        return (self._host.element(each.dtype) for each in op.tensors if each.dtype_in(combination).kind == "float")

    def _name_scalars(self, launch: Launch, block: Block) -> None:
        """Before the kernel's own variables, so that none of those takes such a name and hides it."""
        speller = KernelSpeller(self._host, self._version.labels, ())
        extents = [self._space.extent(axis) for each in s.descend([launch]) for axis in s.axes_entered(each)]
        for value in walk([*s.roots_of(launch.body), *extents]):
            if isinstance(value, v.Present | v.Broadcast | v.Named | Scalar):
                speller.text(value, block)
            elif isinstance(value, v.Locate):
                self._host.locate(value.tensor, "")
            elif isinstance(value, v.ListItem):
                self._host.device_list(value.attribute)

    def _work_of(self, launch: Launch, wide: str, block: Block) -> str:
        def extents(axes: Iterable[str]) -> str:
            return self._braced(map(self._space.extent, axes), block)

        inside = list(s.descend(launch.body))
        spread = [each for each in inside if isinstance(each, s.Loop) and each.is_spread]
        parts = [f"Work({extents(launch.axes)})"]
        if lengths := team_lengths(launch):
            parts.append(f"{'across' if launch.is_interleaved else 'along'}({self._braced(lengths, block)})")
        if packed := dict.fromkeys(each.axis for each in spread if each.vectors):
            parts.append(f"with_loops_in_packs({wide}, {extents(packed)})")
        if launch.is_packed:
            parts.append(f"with_items_in_packs({wide}, {extents(launch.axes[-1:])[1:-1]})")
        for each in inside:
            if isinstance(each, s.Declare) and not each.in_place_of:
                parts.append(f"with_buffer(sizeof({ELEMENTS[each.buffer.kind]}), {self._braced(each.sizes, block)})")
            elif isinstance(each, Contract):
                parts.append(
                    f"in_tiles({self._braced(map(self._space.volume, (each.rows, each.columns)), block)[1:-1]})"
                )
        return ".".join(parts)
