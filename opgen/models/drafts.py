"""Drafts a spec from the nodes of an op that nothing knows.

A draft is `external: true`: valid, so that the model can be checked at once, and with no kernel that could be wrong.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import onnx
import yaml
from onnx import AttributeProto

from opgen.models import attribute_roles, value_types
from opgen.models.known_ops import KnownOps, plain_domain, qualified
from opgen.models.survey import Survey, UnknownUse
from opgen.models.value_types import Size
from opgen.runtime.python.model.dtypes import NARROW
from opgen.runtime.python.onnx.protos import every_node
from opgen.spec import limits
from opgen.spec.dtypes import DTYPES, USE_VARIADIC, cannot_pass
from opgen.spec.names import PACKAGE_NAMES, RESERVED, code_name, snake_case
from opgen.spec.op_reader import NEWEST_OPSET
from opgen.spec.values import to_float32

_NAME = re.compile(rf"[A-Za-z][A-Za-z0-9_]{{0,{limits.NAME_LENGTH - 1}}}")
_ATTRIBUTE_TYPES = ("int", "float", "string", "ints", "floats", "strings", "tensor")
_MOST_SHOWN = 4
_LONGEST_DEFAULT = 60


@dataclass
class Declaration:
    """One line of a draft."""

    name: str
    text: str
    note: str = ""


@dataclass
class Draft:
    name: str
    domain: str
    """Empty if the nodes are in the default domain."""
    version: int
    node_count: int
    types: list[Declaration] = field(default_factory=list)
    inputs: list[Declaration] = field(default_factory=list)
    attributes: list[Declaration] = field(default_factory=list)
    dims: list[Declaration] = field(default_factory=list)
    outputs: list[Declaration] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    in_default_domain: bool = False


def draft_specs(model: onnx.ModelProto, known: KnownOps) -> tuple[list[Draft], list[str]]:
    """The drafts, and why each other unknown op has none."""
    by_name: dict[str, list[UnknownUse]] = {}
    for use in Survey(model, known, guess=True).unknown:
        by_name.setdefault(use.node.op_type, []).append(use)
    drafts: dict[str, Draft] = {}
    skipped = []
    for name, uses in by_name.items():
        domains = list(dict.fromkeys(plain_domain(use.node.domain) for use in uses))
        domain = next(filter(None, domains), "")
        # Nodes in the default domain join the op's own, when `opgen check --fix` moves them.
        uses = [use for use in uses if plain_domain(use.node.domain) in ("", domain)]
        skipped += [
            f"`{qualified(other, name)}`: a project has one op of a name"
            for other in domains
            if other not in ("", domain)
        ]
        if reason := _obstacle(domain, name, uses, known, drafts):
            skipped.append(f"`{qualified(domain, name)}`: {reason}")
            continue
        versions = [use.opset or 1 for use in uses if plain_domain(use.node.domain)]
        count = sum(node.op_type == name and plain_domain(node.domain) in ("", domain) for node in every_node(model))
        draft = Draft(name, domain, max(1, min(min(versions, default=1), NEWEST_OPSET)), count)
        draft.in_default_domain = "" in domains
        _Drafter(draft, uses).fill()
        drafts[snake_case(name)] = draft
    return list(drafts.values()), skipped


def _obstacle(domain: str, name: str, uses: list[UnknownUse], known: KnownOps, drafts: dict[str, Draft]) -> str | None:
    if spec := known.spec_named(name):
        advice = "" if domain else "; `opgen check --fix -o OUT` moves the nodes there"
        return f"the specs already have it in `{spec.definition.domain}`{advice}"
    if domain and known.versions(domain, name):
        return "it exists, at another opset than the model imports"
    if domain.startswith("ai.onnx") and domain != "ai.onnx.contrib":
        return "its domain belongs to ONNX"
    if not _NAME.fullmatch(name) or name.endswith("_") or snake_case(name) in PACKAGE_NAMES:
        return "a spec cannot have this name"
    if domain and not re.fullmatch(r"\w[\w.-]{0,199}", domain, re.ASCII):
        return "a spec cannot have this domain"
    if snake_case(name) in drafts:
        return f"in Python it would have the same name as `{drafts[snake_case(name)].name}`"
    if not any(name for use in uses for name in use.node.output):
        return "its nodes have no outputs"
    if any(len(use.node.attribute) > limits.DECLARATIONS for use in uses):
        return f"it has more than {limits.DECLARATIONS} attributes"
    if kind := next(filter(None, (value_types.container(it) for use in uses for it in use.inputs + use.outputs)), None):
        return f"{cannot_pass(kind)}; {USE_VARIADIC}"
    return None


def _seen(values: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(values))
    text = ", ".join(
        each if len(each) <= _LONGEST_DEFAULT else f"{each[:_LONGEST_DEFAULT]}..." for each in distinct[:_MOST_SHOWN]
    )
    if len(distinct) > _MOST_SHOWN:
        text += ", ..."
    # It goes into a comment, which a line break in a model's string would end.
    return ascii(f"seen: {text}")[1:-1].replace("\\\\", "\\")


def _agree(left: Sequence[object], right: Sequence[object]) -> bool:
    """Whether they are equal in each node where both are known, and there is such a node."""
    pairs = [(a, b) for a, b in zip(left, right, strict=True) if a is not None and b is not None]
    return bool(pairs) and all(a == b for a, b in pairs)


def yaml_text(value: object) -> str:
    if isinstance(value, bytes):
        return json.dumps(value.decode(errors="replace"))
    if isinstance(value, list):
        return f"[{', '.join(map(yaml_text, value))}]"
    if isinstance(value, float):
        spellings = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        value = next((each for each in spellings if to_float32(each) == value), value)
    return yaml.safe_dump(value, width=1000).partition("\n")[0]


class _Drafter:
    """Tensors that had one dtype in every node share a type variable, and axes that had one size share a name."""

    def __init__(self, draft: Draft, uses: list[UnknownUse]) -> None:
        self.draft, self.uses = draft, uses
        self.taken = set(RESERVED)
        self.variables: dict[str, list[str | None]] = {}
        self.chosen: dict[str, str] = {}
        """The type variable of each `dtype` attribute."""
        self.sizes: dict[str, list[object]] = {}
        self.groups: dict[str, list[object]] = {}

    def fill(self) -> None:
        self._attributes()
        count = max(len(use.node.input) for use in self.uses)
        if count > limits.DECLARATIONS:
            self.draft.inputs = [self._variadic()]
        else:
            self.draft.inputs = [self._tensor("input", position, count) for position in range(count)]
        count = max(len(use.node.output) for use in self.uses)
        if attribute_roles.has_parts(self.uses):
            self.draft.outputs = [self._parts()]
        else:
            self.draft.outputs = [self._tensor("output", position, count) for position in range(count)]

    def _free(self, *wishes: str) -> str:
        candidates = itertools.chain(wishes, (f"{wishes[-1]}{number}" for number in itertools.count(1)))
        name = next(each for each in candidates if _NAME.fullmatch(each) and code_name(each) not in self.taken)
        self.taken.add(code_name(name))
        return name

    def _attributes(self) -> None:
        by_name: dict[str, list[AttributeProto]] = {}
        for use in self.uses:
            for attribute in use.node.attribute:
                by_name.setdefault(attribute.name, []).append(attribute)
        for name, protos in by_name.items():
            kinds = list(dict.fromkeys(AttributeProto.AttributeType.Name(each.type).lower() for each in protos))
            kind = kinds[0]
            if not _NAME.fullmatch(name) or code_name(name) in self.taken or kind not in _ATTRIBUTE_TYPES:
                self.draft.left_out.append(f"the attribute {json.dumps(name)} ({kind})")
                continue
            self.taken.add(code_name(name))
            given = [each for each in protos if each.type == protos[0].type and not each.ref_attr_name]
            keys = [f"type: {kind}"]
            if kind == "tensor":
                types = [onnx.helper.make_tensor_type_proto(each.t.data_type, each.t.dims) for each in given]
                allowed = (each for each in map(value_types.dtype, types) if each in DTYPES and each not in NARROW)
                keys.append(f"dtype: {next(allowed, 'float32')}")
                values = [value_types.show(each) for each in types]
            else:
                values = [yaml_text(onnx.helper.get_attribute_value(each)) for each in given]
            notes = [_seen(values)] if values else []
            if len(protos) < len(self.uses):
                keys.append("optional: true")
                notes.append("some nodes omit it, so give it a `default` in place of `optional`")
            elif kind != "tensor" and len(set(values)) == 1 and len(values[0]) <= _LONGEST_DEFAULT:
                keys.append(f"default: {values[0]}")
                notes = ["the default is a guess: every node has this value"]
            if len(kinds) > 1:
                notes.append(f"other nodes have it as {', '.join(kinds[1:])}")
            self.draft.attributes.append(Declaration(yaml_text(name), f"{{{', '.join(keys)}}}", "; ".join(notes)))

    def _variadic(self) -> Declaration:
        types = [each for use in self.uses for each in use.inputs]
        dtypes = dict.fromkeys(each for each in map(value_types.dtype, types) if each in DTYPES) or ["float32"]
        variable = self._free("T")
        self.variables[variable] = [value_types.dtype(use.inputs[0]) if use.inputs else None for use in self.uses]
        self.draft.types.append(Declaration(variable, f"[{', '.join(dtypes)}]"))
        text = f'{{type: "{variable}[*{self._dynamic("Any")}]", variadic: true}}'
        return Declaration(self._free("xs"), text, _seen(map(value_types.show, types)))

    def _parts(self) -> Declaration:
        types = [each for use in self.uses for each in use.outputs]
        dtype = self._output_dtype(0, [value_types.dtype(use.outputs[0]) if use.outputs else None for use in self.uses])
        counter = attribute_roles.counting(self.uses)
        count = f", count: {counter}" if counter and self._declaration(counter) else ""
        text = f'{{type: "{dtype}[*{self._dynamic("Part")}]", variadic: true{count}}}'
        return Declaration(self._free("parts"), text, _seen(value_types.show(each) for each in types))

    def _declaration(self, attribute: str) -> Declaration | None:
        return next((each for each in self.draft.attributes if each.name == yaml_text(attribute)), None)

    def _output_dtype(self, position: int, dtypes: list[str | None]) -> str:
        """An attribute that names it in every node becomes a `dtype` attribute."""
        name = attribute_roles.naming_dtype(self.uses, position)
        declaration = self._declaration(name) if name else None
        if not name or not declaration:
            return self._dtype(dtypes, defines=False)
        if name not in self.chosen:
            variable = self.chosen[name] = self._free("U", "V")
            self.draft.types.append(Declaration(variable, f"[{', '.join(dict.fromkeys(filter(None, dtypes)))}]"))
            declaration.text = f"{{type: dtype, of: {variable}}}"
            declaration.note = "a guess: in every node it has the code of an output's dtype"
        return self.chosen[name]

    def _tensor(self, side: str, position: int, count: int) -> Declaration:
        is_input = side == "input"
        present = [any(getattr(use.node, side)[position : position + 1]) for use in self.uses]
        types = [
            (use.inputs if is_input else use.outputs)[position] if is_there else None
            for use, is_there in zip(self.uses, present, strict=True)
        ]
        # Only a required input can bring a type variable or a size.
        defines = is_input and all(present)
        name = self._free(("x" if is_input else "y") + (str(position) if count > 1 else ""))
        dtypes = [value_types.dtype(each) for each in types]
        axes = self._axes([value_types.shape(each) for each in types], defines)
        text = (
            f"{self._dtype(dtypes, defines) if is_input else self._output_dtype(position, dtypes)}[{', '.join(axes)}]"
        )
        notes = [_seen(value_types.show(each) for each in types if each)] if any(types) else []
        if not any(each in DTYPES for each in dtypes):
            notes.append("the dtype is a guess")
        if not all(present):
            text = f'{{type: "{text}", optional: true}}'
            if is_input:
                notes.append("with `compute`, give it a `default` in place of `optional`")
        return Declaration(name, text, "; ".join(notes))

    def _dtype(self, dtypes: list[str | None], defines: bool) -> str:
        seen = list(dict.fromkeys(each for each in dtypes if each is not None and each in DTYPES))
        if not seen:
            return next(iter(self.variables), "float32")
        for variable, others in self.variables.items():
            if _agree(dtypes, others) and set(seen) <= set(others):
                return variable
        if not defines or (len(seen) == 1 and DTYPES[seen[0]].kind != "float"):
            return seen[0]
        variable = self._free("T", "U", "V")
        self.variables[variable] = dtypes
        self.draft.types.append(Declaration(variable, f"[{', '.join(seen)}]"))
        return variable

    def _dynamic(self, *wishes: str) -> str:
        name = self._free(*wishes)
        self.draft.dims.append(Declaration(name, "dynamic", "the model does not say what this follows from"))
        return name

    def _axes(self, shapes: list[list[Size] | None], defines: bool) -> list[str]:
        ranks = {len(shape) for shape in shapes if shape is not None}
        if len(ranks) != 1 or max(ranks) > limits.AXES:
            wholes = [shape if shape is None or None not in shape else object() for shape in shapes]
            return [f"*{self._name(self.groups, list(wholes), [], defines, 'A', 'B', 'Axes')}"]
        axes: list[str] = []
        for axis in range(rank := max(ranks)):
            # A size without a name equals no other.
            sizes = [None if shape is None else object() if shape[axis] is None else shape[axis] for shape in shapes]
            own = [size for size in sizes if isinstance(size, str) and not size.startswith("unk__")]
            wishes = [*own[:1], *("DEFGH" if axis == rank - 1 else "NMLKJ")]
            axes.append(self._name(self.sizes, sizes, axes, defines, *wishes))
        return axes

    def _name(
        self, named: dict[str, list[object]], sizes: list[object], used: list[str], defines: bool, *wishes: str
    ) -> str:
        candidates = {name: others for name, others in named.items() if name not in used}
        if found := next((name for name, others in candidates.items() if _agree(sizes, others)), None):
            return found
        if not defines:
            # In a chain of these nodes, only the first one's inputs and the last one's outputs are known.
            known = [size for size in sizes if size is not None]
            for name, others in candidates.items():
                are_apart = all(a is None or b is None for a, b in zip(sizes, others, strict=True))
                if known and are_apart and all(size in others for size in known):
                    return name
            return self._dynamic(*wishes)
        name = self._free(*wishes)
        named[name] = sizes
        return name
