"""Spells values as a kernel computes them, and as the host does."""

from __future__ import annotations

from collections.abc import Collection

from opgen.emit.cpp import spelling
from opgen.emit.cpp.expressions import ELEMENTS, Block, Speller
from opgen.emit.cpp.text import Text, call
from opgen.emit.cuda.frame import HostFrame
from opgen.lang.labels import Labels
from opgen.loops import cpu_values as cpu
from opgen.loops import values as v
from opgen.runtime.python.math.nodes import Pointwise, Scalar

_WRAPPING = {"add": "plus", "subtract": "minus", "multiply": "times"}
_ON_THE_HOST = {"minimum": "lesser<int64_t>", "maximum": "greater<int64_t>", "ceiling_divide": "parts_of"}


class HostSpeller(Speller):
    """For sizes, and for tests of sizes and attributes."""

    def text(self, value: v.Value, block: Block) -> Text:
        if isinstance(value, Pointwise) and value.function in _ON_THE_HOST:
            return call(_ON_THE_HOST[value.function], *(self.text(each, block) for each in value.operands))
        return super().text(value, block)

    def _operands(self, value: v.Value, operands: tuple[v.Value, ...], block: Block) -> list[Text]:
        texts = [self.text(operand, block) for operand in operands]
        is_literal = value.kind == "int" and all(text.code.isdigit() for text in texts)
        return [call("int64_t", text) for text in texts] if is_literal else texts


class KernelSpeller(Speller):
    frame: HostFrame

    def __init__(self, frame: HostFrame, labels: Labels, team_scans: Collection[v.Carry]) -> None:
        super().__init__(frame)
        self._labels, self._team_scans = labels, team_scans
        self._kept: set[cpu.Row] = set()

    def text(self, value: v.Value, block: Block) -> Text:
        if value in block.variables:
            return super().text(value, block)
        match value:
            case Scalar(formula) if formula.op not in ("size", "attribute"):
                return Text(self.frame.formula(value, self._labels))
            case Pointwise(function, operands, "int") if function in _WRAPPING:
                return call(_WRAPPING[function], *(self.text(each, block) for each in operands))
            case Pointwise("negate", (operand,), "int"):
                return call("minus", "0", self.text(operand, block))
            case Pointwise("ceiling_divide", operands):
                return call("parts_of", *(self.text(each, block) for each in operands))
            case Pointwise("both" | "either" as function, operands):
                return call(function, *(self.text(each, block) for each in operands))
            case v.ListItem(attribute, position, needed, kind):
                where = self.frame.device_list(attribute), self.text(position, block), self.text(needed, block)
                return call(f"checked_item<{ELEMENTS[kind]}>", self.frame.faults(), *where, spelling.string(attribute))
            case cpu.Reread(place, row):
                method, start = "recall" if row in self._kept else "keep", self.address(place, block)
                self._kept.add(row)
                return call(f"{block.variables[row]}.{method}", block.lanes, start.within(self.pointer(place, block)))
            case v.Carried(carry, moment) if carry in self._team_scans:
                return Text(f"{block.variables[carry]}.{'result' if moment == 'final' else 'own'}()")
        return super().text(value, block)

    def _operands(self, value: v.Value, operands: tuple[v.Value, ...], block: Block) -> list[Text]:
        """The runtime's functions widen their integers."""
        return [self.text(operand, block) for operand in operands]

    def _checked(self, check: v.Checked, block: Block) -> Text:
        size = [spelling.string(check.axis), self.code(check.size, block)] if check.size else []
        operands = self.text(check.value, block), self.text(check.needed, block)
        return call(f"checked_{check.fault}", self.frame.faults(), *operands, *size)

    def element_at(self, gather: v.Gather, block: Block) -> list[str | Text]:
        offset, address = self.text(gather.offset, block), self.address(gather.place, block)
        if slide := gather.slide:
            size = self.code(slide.size, block) if gather.fill else "Unbounded{}"
            offset = call("window_at", offset, self.text(slide.position, block), size)
        start = self.pointer(gather.place, block), address.offset or "0"
        unit = self.text(gather.unit, block)
        return [block.lanes, *start, address.stride, unit, offset] if address.stride else [*start, unit, offset]
