"""What may be a name, and how names are spelt in code."""

from __future__ import annotations

import re

from opgen.errors import Fault, Span
from opgen.spec import limits

# Written out, not taken from `keyword`, so that output does not depend on the Python that generates it.
_PYTHON_KEYWORDS = """False None True and as assert async await break class continue def del elif else except finally
    for from global if import in is lambda nonlocal not or pass raise return try while with yield"""
_CPP_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype
    default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int
    long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t while xor
    xor_eq"""
PYTHON_KEYWORDS = frozenset(_PYTHON_KEYWORDS.split())
KEYWORDS = PYTHON_KEYWORDS | frozenset(_CPP_KEYWORDS.split())
RESERVED = ("pi", "inf", "nan", "fill")
PACKAGE_NAMES = frozenset(
    """annotations evaluators export isa library_path name nodes opset_imports portable reference register_schemas
    register_symbolics session torch translation_table unregister_schemas unregister_symbolics""".split()
)

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def code_name(name: str) -> str:
    """A name as `compute`, `cpp` and Python spell it."""
    return f"{name}_" if name in KEYWORDS else name


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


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
