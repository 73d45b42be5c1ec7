"""How a spec's names are spelt in code."""

from __future__ import annotations

import re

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


def code_name(name: str) -> str:
    """A name as `compute`, `cpp` and Python spell it."""
    return f"{name}_" if name in KEYWORDS else name


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
