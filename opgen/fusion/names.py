"""Names for a fused project, its ops, and their tensors and axes, from those that the model has."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from opgen.fusion.graph import Node
from opgen.fusion.inference import Inferred
from opgen.fusion.sizes import Size
from opgen.lang.builtins import BUILTINS
from opgen.lang.functions import library_functions
from opgen.models.runtime_schemas import op_names
from opgen.naming import Namer
from opgen.runtime.python.math.primitives import PRIMITIVES
from opgen.runtime.python.sessions.mistaken_names import ALIASED_NAMES
from opgen.spec.dtypes import find_dtype
from opgen.spec.names import PACKAGE_NAMES, RESERVED, snake_case

_LONGEST = 24
_BY_WEIGHT = ("window", "reduction", "dense", "product", "gather", "join", "pointwise", "move", "view")
_COMMON = ("Add", "Mul", "Div", "Sub", "Cast", "Neg")
_LETTERS = "ABCDEFGHJKLMNPQRSUVWXZ"


def _words(text: str) -> list[str]:
    return re.findall(r"[A-Za-z][A-Za-z0-9]*", text)


def _camel(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in _words(text))[:_LONGEST]


def project_name(folder: Path) -> str:
    """Folders of one name differ by their paths."""
    path = os.path.realpath(folder)
    words = "_".join(_words(Path(path).name))[:_LONGEST].lower()
    return "_".join(filter(None, ["fused", words.strip("_"), hashlib.sha256(os.fsencode(path)).hexdigest()[:6]]))


def _scope(node: Node) -> list[str]:
    """The modules that the node came from, outermost first."""
    for entry in getattr(node.proto, "metadata_props", ()):
        if entry.key == "pkg.torch.onnx.name_scopes":
            with contextlib.suppress(ValueError, SyntaxError, TypeError, IndexError):
                return str(ast.literal_eval(entry.value)[-2]).split(".")
    return str(node.proto.name).split("/")[:-1]


class OpNames:
    def __init__(self, taken: Iterable[str]) -> None:
        self._standard = {*map(snake_case, op_names() | ALIASED_NAMES), *PACKAGE_NAMES}
        self._taken = set(map(snake_case, taken))

    def for_group(self, model: Inferred, nodes: Sequence[Node]) -> str:
        """The module of its heaviest node, and its two heaviest ops."""
        ranked = sorted(nodes, key=lambda node: (_BY_WEIGHT.index(model.calls[node].role), node.op in _COMMON))
        chosen = list(dict.fromkeys(node.proto.op_type for node in ranked))[:2]
        ops = "".join(dict.fromkeys(node.proto.op_type for node in nodes if node.proto.op_type in chosen))
        scope = next(filter(None, (_camel(part) for part in reversed(_scope(ranked[0])))), "")
        ops = ops.replace("Normalization", "Norm")
        base = ops if scope.lower() in ops.lower() else scope + ops
        name = base = f"Fused{base}" if snake_case(base) in self._standard else base
        number = 1
        while snake_case(name) in self._taken | self._standard:
            number += 1
            name = f"{base}{number}"
        self._taken.add(snake_case(name))
        return name


def names_within(sizes: Mapping[str, Size], inputs: Mapping[str, str], others: Mapping[str, str]) -> dict[str, str]:
    """For an op's axes, for its inputs from their tensors' names, and for the rest from what is wanted."""
    functions = {*PRIMITIVES, *BUILTINS, *library_functions(), *RESERVED}
    namer, letters, names = Namer(lambda name: name in functions or bool(find_dtype(name))), iter(_LETTERS), {}
    for axis, size in sizes.items():
        # The dynamo exporter numbers the sizes that it was given no name for.
        is_named = size.is_Symbol and re.fullmatch(r"[A-Za-z_ ]{2,}", size.name)
        names[axis] = namer.fresh(_camel(size.name) if is_named and _words(size.name) else next(letters, "Axis"))
    for name, tensor in inputs.items():
        last = re.split(r"[./:]", tensor)[-1]
        is_plain = re.fullmatch(rf"[a-z][a-z_]{{0,{_LONGEST}}}", last) and last != "val"
        names[name] = namer.fresh(last if is_plain else "x")
    return names | {name: namer.fresh(wanted) for name, wanted in others.items()}
