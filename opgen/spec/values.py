"""Reads YAML nodes as the type that their place in the spec declares."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable

from opgen.errors import Fault, Report, nearest, suggest
from opgen.spec.yaml_tree import Mapping, Node, Scalar, Sequence

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

_INTEGER = re.compile(r"[-+]?(0x[0-9a-f]{1,32}|[0-9][0-9_]{0,40})", re.IGNORECASE)
_DECIMAL = re.compile(r"[-+]?([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9]+)(e[-+]?[0-9]+)?", re.IGNORECASE)
_NON_FINITE = re.compile(r"([-+]?)\.?(inf|infinity|nan)", re.IGNORECASE)
_BOOLS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def describe(node: Node) -> str:
    if isinstance(node, Scalar):
        return "nothing" if node.is_null else f"`{node.value.strip()[:40]}`"
    return "a list" if isinstance(node, Sequence) else "a mapping"


def wrong(node: Node, what: str, expected: str, help: str | None = None) -> Fault:
    return Fault(f"{what} must be {expected}, but got {describe(node)}", node.span, help)


def is_null(node: Node | None) -> bool:
    return node is None or (isinstance(node, Scalar) and node.is_null)


def scalar(node: Node, what: str, expected: str = "text") -> Scalar:
    if not isinstance(node, Scalar) or (node.plain and not node.value):
        raise wrong(node, what, expected)
    return node


def text(node: Node, what: str) -> str:
    return scalar(node, what).value


def doc(node: Node | None) -> str:
    return "" if node is None or is_null(node) else text(node, "`doc`").strip()


def items(node: Node | None, what: str) -> list[Node]:
    if node is None or is_null(node):
        return []
    if not isinstance(node, Sequence):
        raise wrong(node, what, "a list", "start each item with `- `, on a line of its own")
    return node.items


def one_or_more(node: Node | None) -> list[Node]:
    """Where a single item needs no brackets."""
    if node is None or is_null(node):
        return []
    return node.items if isinstance(node, Sequence) else [node]


def entries(node: Node | None, what: str) -> list[tuple[Scalar, Node]]:
    if node is None or is_null(node):
        return []
    if not isinstance(node, Mapping):
        raise wrong(node, what, "a mapping", "write one `name: value` on each line")
    return list(node.entries.values())


def fields(node: Node, what: str, keys: Iterable[str], report: Report) -> Mapping:
    """A mapping with fixed keys. An unknown one is reported; if it is a near miss, it is read as what was meant."""
    if not isinstance(node, Mapping):
        raise wrong(node, what, "a mapping")
    known = list(keys)
    kept = {name: entry for name, entry in node.entries.items() if name in known}
    for name, (key, value) in node.entries.items():
        if name not in known:
            report.add(f"unknown key `{name}` in {what}", key.span, suggest(name, known))
            if meant := nearest(name, known):
                kept.setdefault(meant, (key, value))
    return Mapping(kept, node.span)


def parse_number(written: str) -> bool | int | float | None:
    """What a scalar spells, or None if it is not a number or a bool."""
    if _INTEGER.fullmatch(written):
        return int(written.replace("_", ""), 16 if "x" in written.lower() else 10)
    if _DECIMAL.fullmatch(written):
        return float(written.replace("_", ""))
    if special := _NON_FINITE.fullmatch(written):
        return float(special[1] + special[2])
    return _BOOLS.get(written.lower())


def number(node: Node, what: str, expected: str = "a number") -> bool | int | float:
    value = parse_number(scalar(node, what, expected).value.strip())
    if value is None:
        raise wrong(node, what, expected)
    return value


def integer(node: Node, what: str, low: int = INT64_MIN, high: int = INT64_MAX) -> int:
    value = number(node, what, "an integer")
    if type(value) is not int:
        raise wrong(node, what, "an integer")
    if not low <= value <= high:
        raise wrong(node, what, f"from {low} to {high}")
    return value


def boolean(node: Node | None, what: str) -> bool:
    if node is None:
        return False
    value = number(node, what, "true or false")
    if isinstance(value, float) or value not in (0, 1):
        raise wrong(node, what, "true or false")
    return bool(value)


def to_float32(value: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def float32(node: Node, what: str) -> float:
    """The shortest decimal that names the same float32."""
    value = number(node, what)
    if isinstance(value, bool):
        raise wrong(node, what, "a number")
    rounded = to_float32(float(value))
    if not math.isfinite(rounded):
        if not _NON_FINITE.fullmatch(text(node, what).strip()):
            raise wrong(node, what, "within the range of float32")
        return rounded
    spellings = (float(f"{rounded:.{digits}g}") for digits in range(1, 10))
    return next(spelling for spelling in spellings if to_float32(spelling) == rounded)


def nested(node: Node, what: str) -> tuple[tuple[int, ...], list[Scalar]]:
    """The shape and the elements of a tensor written as nested lists."""
    if not isinstance(node, Sequence):
        return (), [scalar(node, what, "a value or nested lists")]
    rows = [nested(item, what) for item in node.items]
    for item, (shape, _) in zip(node.items, rows, strict=True):
        if shape != rows[0][0]:
            message = f"{what} is ragged: this item has shape {list(shape)}, but the first has {list(rows[0][0])}"
            raise Fault(message, item.span)
    return (len(rows), *(rows[0][0] if rows else ())), [element for _, row in rows for element in row]
