"""Writes the spec of an op that some groups share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import yaml

from opgen.fusion.drafts import Declared, Drafted, float_attribute
from opgen.fusion.graph import Node
from opgen.fusion.idioms import Called
from opgen.fusion.names import names_within
from opgen.fusion.sizes import Least, Size, is_static, size_text
from opgen.lang.labels import Labels
from opgen.lang.notation import Text, called
from opgen.lang.printer import Printer
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Input, Math


class _Printer(Printer):
    def _text(self, node: Any) -> Text:
        if isinstance(node, Called):
            return called(node.function, self._operand(node.value, None), *node.over)
        return super()._text(node)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _type_text(tensor: Declared) -> str:
    return f"{tensor.dtype}[{', '.join('*'.join(dim) or '1' for dim in tensor.layout)}]"


def _requirement(a: Size, b: Size) -> str:
    if b == 1 and isinstance(a, Least) and a.args[1] == 1:
        return f"{size_text(a.args[0])} > 0"
    return f"{size_text(a)} == {size_text(b)}"


def nodes_text(nodes: Sequence[Node]) -> str:
    return ", ".join(node.proto.op_type for node in nodes)


class Written:
    def __init__(self, name: str, members: Sequence[Drafted], nodes: Sequence[Node]) -> None:
        first, standard = members[0], members[0].draft
        self._varying = [key for key in first.numbers if len({each.numbers[key] for each in members}) > 1]
        read = {node.name for node in walk(standard.values) if isinstance(node, Input)}
        tensors = {each.name: tensor for each, tensor in zip(standard.inputs, first.inputs, strict=True)}
        others = {key: "for_its_shape" for key in tensors if key not in read} | dict.fromkeys(self._varying, "number")
        others |= {each.name: "y" for each in reversed(standard.outputs)}
        self._names = names_within(first.sizes, {key: tensors[key] for key in tensors if key in read}, others)
        literals: dict[Math, Math] = {
            float_attribute(key): Const(value) for key, value in first.numbers.items() if key not in self._varying
        }
        draft = standard.renamed(self._names, literals)
        static = [f"{self._names[axis]} = {size}" for axis, size in first.sizes.items() if is_static(size)]
        attributes: dict[str, Any] = {
            key: {"type": "int" if isinstance(value, int) else "float", "default": value}
            | ({"min": 1} if isinstance(value, int) else {})
            for key, value in self.attributes_of(first).items()
        }
        values = {each.name: value for each, value in zip(draft.outputs, draft.values, strict=True)}
        spec = {
            "name": name,
            "doc": f"Stands for {nodes_text(nodes)}." + (f" In the model, {', '.join(static)}." if static else ""),
            "inputs": {each.name: _type_text(each) for each in draft.inputs},
            "attributes": attributes,
            "dims": {axis: int(size) if is_static(size) else size_text(size) for axis, size in draft.dims},
            "require": [_requirement(*each) for each in draft.requires],
            "outputs": {each.name: _type_text(each) for each in draft.outputs},
            "compute": str(_Printer(list(self._names.values()), values, Labels())),
        }
        self.text = yaml.dump(
            {key: each for key, each in spec.items() if each}, Dumper=_Dumper, sort_keys=False, width=116
        )

    def attributes_of(self, member: Drafted) -> dict[str, int | float]:
        sizes = {self._names[axis]: int(member.sizes[axis]) for axis in member.draft.given_sizes}
        return sizes | {self._names[key]: member.numbers[key] for key in self._varying}
