"""What may be a name."""

from __future__ import annotations

import re

from opgen.errors import Fault, Span
from opgen.runtime.python.model.names import KEYWORDS, code_name, snake_case
from opgen.spec import limits

__all__ = ["KEYWORDS", "PACKAGE_NAMES", "RESERVED", "Namespace", "check_identifier", "code_name", "snake_case"]

RESERVED = ("pi", "inf", "nan", "fill")
PACKAGE_NAMES = frozenset(
    """annotations evaluators export isa library_path name nodes opset_imports portable reference register_schemas
    register_symbolics session torch translation_table unregister_schemas unregister_symbolics""".split()
)

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def check_identifier(name: str, what: str, span: Span) -> str:
    if len(name) > limits.NAME_LENGTH:
        raise Fault(f"this name is over the limit of {limits.NAME_LENGTH} characters", span)
    if not _IDENTIFIER.fullmatch(name):
        help = "use ASCII letters, digits and `_`, starting with a letter"
        raise Fault(f"`{name}` cannot name {what}", span, help)
    return name


class Namespace:
    """The one namespace of an op: each name, and what it names."""

    def __init__(self) -> None:
        self._declared: dict[str, tuple[str, str, Span]] = {}

    def role(self, name: str) -> str | None:
        declared, role, _ = self._declared.get(code_name(name), (None, None, None))
        return role if declared == name else None

    def declare(self, name: str, role: str, span: Span) -> str:
        check_identifier(name, role, span)
        if name in RESERVED:
            raise Fault(f"`{name}` is reserved", span, f"choose another name; {', '.join(RESERVED)} are taken")
        if code_name(name) in self._declared:
            _, first_role, first = self._declared[code_name(name)]
            help = "tensors, attributes, sizes and type variables share one namespace; rename one"
            raise Fault(f"`{name}` already names {first_role}, on line {first.line}", span, help)
        self._declared[code_name(name)] = (name, role, span)
        return name
