"""The variables at the top of a generated function: tensors, sizes and attributes, declared only if they are used."""

from __future__ import annotations

from opgen.emit.cpp import spelling
from opgen.emit.naming import Namer
from opgen.schedule.layout import INNER, OUTER
from opgen.spec.model import ELLIPSIS, Op


class Frame:
    def __init__(self, op: Op, broadcast_inputs: list[str]) -> None:
        self.op, self._broadcast_inputs = op, broadcast_inputs
        self.namer = Namer(spelling.is_reserved)
        declared = [
            *op.types,
            *(tensor.name for tensor in op.tensors),
            *(each.name for each in op.attributes),
            *op.sizes,
        ]
        self._names = {
            name: self.namer.fresh("batch" if name == ELLIPSIS else name) for name in dict.fromkeys(declared)
        }
        self._declarations: dict[str, str] = {}

    @property
    def declarations(self) -> list[str]:
        order = {name: position for position, name in enumerate(["broadcast", *self._names.values()])}
        return [self._declarations[name] for name in sorted(self._declarations, key=order.__getitem__)]

    @property
    def type_variables(self) -> list[str]:
        return [self._names[name] for name in self.op.types]

    def element(self, dtype: str) -> str:
        """The C++ type for a dtype or a type variable."""
        return self._names[dtype] if dtype in self.op.types else spelling.element_type(dtype)

    def _declare(self, key: str, cpp_type: str, value: str) -> str:
        name = self._names[key]
        self._declarations[name] = f"{cpp_type} {name} = {value};"
        return name

    def _position(self, tensor: str) -> tuple[str, int]:
        inputs, outputs = ([each.name for each in side] for side in (self.op.inputs, self.op.outputs))
        return ("input", inputs.index(tensor)) if tensor in inputs else ("output", outputs.index(tensor))

    def tensor(self, name: str) -> str:
        side, index = self._position(name)
        element = self.element(self.op.tensor(name).dtype)
        return self._declare(
            name, f"{'const ' * (side == 'input')}{element}* const", f"call.{side}<{element}>({index})"
        )

    def scalar(self, name: str) -> str:
        """A size or an attribute."""
        if attribute := self.op.attribute(name):
            value = spelling.attribute_value(attribute, f"call.attributes[{self.op.attributes.index(attribute)}]")
            return self._declare(name, f"const {spelling.ATTRIBUTES[attribute.type][0]}", value)
        return self._declare(name, "const int64_t", f"call.sizes[{self.op.sizes.index(name)}]")

    def _derived(self, key: str, wanted: str, cpp_type: str, value: str) -> str:
        if key not in self._names:
            self._names[key] = self.namer.fresh(wanted)
        return self._declare(key, f"const {cpp_type}", value)

    def presence(self, tensor: str) -> str:
        side, index = self._position(tensor)
        return self._derived(f"{tensor}?", f"has_{tensor}", "bool", f"call.{side}s[{index}].present")

    def _broadcast(self, method: str, tensor: str | None = None) -> str:
        operands = ", ".join(str(self._position(name)[1]) for name in self._broadcast_inputs)
        self._declarations["broadcast"] = f"const Broadcast* const broadcast = Broadcast::of(call, {{{operands}}});"
        return f"broadcast->{method}" + (f"({self._position(tensor)[1]}" if tensor else "")

    def broadcast_extent(self, axis: str) -> str:
        if axis in (OUTER, INNER):
            part = axis.removeprefix(ELLIPSIS)
            return self._derived(axis, part, "int64_t", self._broadcast(part))
        tensor = axis.removesuffix(ELLIPSIS)
        return self._derived(axis, f"{tensor}_batch", "int64_t", self._broadcast("size", tensor) + ")")

    def moves(self, tensor: str) -> str:
        return self._derived(f"{tensor}>", f"{tensor}_moves", "bool", self._broadcast("moves", tensor) + ")")

    def locate(self, tensor: str, index: str) -> str:
        return f"{self._broadcast('locate', tensor)}, {index})"
