"""How C++ spells types, literals, names and formulas."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from opgen.runtime.python.math.primitives import PRIMITIVES
from opgen.spec.model import Attribute, Formula
from opgen.spec.values import INT64_MIN, to_float32

_BUILT_IN_TYPES = {"float32": "float", "float64": "double", "bool": "bool", "string": "std::string"}
_OWN_TYPES = {"float16": "Float16", "bfloat16": "BFloat16", "float8e4m3fn": "Float8E4M3FN", "float8e5m2": "Float8E5M2"}
_OWN_TYPES |= {"int4": "Int4", "uint4": "UInt4"}
# The C++ type of each kind of attribute, its member of `Attribute`, and its `AttributeKind`.
ATTRIBUTES = {
    "int": ("int64_t", "integer", "integer"),
    "bool": ("bool", "integer", "integer"),
    "float": ("float", "real", "real"),
    "string": ("std::string_view", "text", "text"),
    "ints": ("opgen::Span<int64_t>", "integers", "integers"),
    "floats": ("opgen::Span<float>", "reals", "reals"),
    "strings": ("opgen::Span<std::string_view>", "texts", "texts"),
    "tensor": ("", "tensor", "tensor"),
    "dtype": ("int64_t", "integer", "integer"),
}

# What generated kernels and definitions use without qualification.
_RUNTIME_NAMES = frozenset(
    """Across All Along Any ArgMax ArgMin Attribute BFloat16 Broadcast Call Exact F Float16 Max Min NoLanes Prod Range
    Float8E4M3FN Float8E5M2 Int4 Packings UInt4 Unbounded Unpacked argsort checked_shift deposit
    add_product add_product_keeping kZerosOfLeft kZerosOfRight multiply_keeping multiply_by_block gather_row has_nan
    Book coded_at multiply_by_key multiply_neighbours multiply_picked
    carry_after copy_padded from_nibble matrix multiply patches permutation planned_at prefetch_step run_at window_at
    Reread RoomToReread Scratch Stride Sum Tile assign attributes broadcast call carry_at cast checked_divisor
    checked_exponent checked_index each_vector fail_with gather greater home_of_row in_parallel item kInfinity kNan
    kStep kWidth lesser load load_or multiply_add multiply_subtract opgen prefetch_panel prefetch_row
    gather_inside in_panels kHasEveryVersion kUnlessNarrow next_carry repeat_row whole_panels
    reduce_in_parallel scratch sizes spread std store store_pair subtract_product to""".split()
) | {primitive.cpp for primitive in PRIMITIVES.values()}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "//": 2, "%": 2}
_INTEGER_TYPE_OR_VERSION = re.compile(r"u?int\d+_t|run(_\w*[^_])?")
_LIKE_A_MACRO = re.compile(
    r"[A-Z][A-Z0-9_]+[A-Z0-9]|M_[A-Z0-9]\w*[a-z0-9]|[LP]_(tmp[a-z]+|ctermid|cuserid)|(PRI|SCN)\w+\d|(si|sa|st)_[a-z]+"
    r"|SHT_\w+[a-z]|alloca|assert|builtin_shuffle|errno|i386|linux|math_errhandling|offsetof"
    r"|sched_priority|std(in|out|err)|unix"
    # On Windows and macOS.
    r"|L_tmpnam_s|environ|matherr|onexit_t|pclose|w?popen|sys_(errlist|nerr)|wcswcs"
    r"|ru_(first|last)|sv_onstack|w_(coredump|retcode|stopsig|stopval|termsig)"
)


def may_be_macro(name: str) -> bool:
    return bool(_LIKE_A_MACRO.fullmatch(name))


def is_reserved(name: str) -> bool:
    return name in _RUNTIME_NAMES or may_be_macro(name) or bool(_INTEGER_TYPE_OR_VERSION.fullmatch(name))


def element_type(dtype: str, qualified: bool = False) -> str:
    if dtype in _OWN_TYPES:
        return f"opgen::{_OWN_TYPES[dtype]}" if qualified else _OWN_TYPES[dtype]
    return _BUILT_IN_TYPES.get(dtype, f"{dtype}_t")


def dtype_constant(dtype: str) -> str:
    return "DType::boolean" if dtype == "bool" else f"DType::{dtype}"


def string(text: str) -> str:
    """A literal of the text's UTF-8 bytes. Octal escapes end by themselves, and `?` could start a trigraph."""
    plain = (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in text.encode())
    return '"' + "".join(plain).replace("\\042", '\\"') + '"'


def comment(text: str) -> str:
    """Safe after `//`: one line of ASCII that cannot continue onto the next."""
    return re.sub(r"[^ -~]|\\|\?(?=\?)", ".", text)


def literal(value: bool | int | float | str, float_type: str = "double") -> str:
    if isinstance(value, str):
        return f"std::string_view({string(value)}, {len(value.encode())})"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        if value == INT64_MIN:
            return "INT64_MIN"
        if abs(value) < 2**31:
            return str(value)
        return f"uint64_t{{{value}u}}" if value >= 2**63 else f"int64_t{{{value}}}"
    if math.isfinite(value):
        code = repr(value)
        if float_type == "float":
            return f"{code}f"
    else:
        code = "opgen::kNan" if math.isnan(value) else "-opgen::kInfinity" if value < 0 else "opgen::kInfinity"
    return code if float_type == "double" else f"{float_type}({code})"


def attribute_value(attribute: Attribute, holder: str) -> str:
    """Reads the attribute from an `Attribute`."""
    return f"{holder}.{ATTRIBUTES[attribute.type][1]}"


def formula(node: Formula, name: Callable[[str], str], is_operand: bool = False) -> str:
    """`name` gives the variable that holds a size or an attribute."""
    number = "double" if any(arg.type == "float" for arg in node.args) else "int64_t"
    if node.op in _PRECEDENCE:
        text = f"{_left_operand(node, name, number)} {node.op[0]} {formula(node.args[1], name, is_operand=True)}"
        return f"({text})" if is_operand else text
    args = [formula(arg, name, is_operand=True) for arg in node.args]
    match node.op:
        case "literal" if node.type == "float":
            return literal(
                node.value if to_float32(node.value) not in (0, math.inf) else to_float32(node.value), "float"
            )
        case "literal":
            return literal(node.value)
        case "size" | "attribute":
            return name(node.value)
        case "item":
            return f"item({args[0]}, {literal(node.value)}, {string(node.args[0].value)})"
        case "minimum" | "maximum":
            return f"{'lesser' if node.op == 'minimum' else 'greater'}<{number}>({', '.join(args)})"
        case "not":
            return f"!{args[0]}" if not is_operand else f"(!{args[0]})"
        case "and" | "or":
            text = f" {'&&' if node.op == 'and' else '||'} ".join(args)
        case "neg":
            text = f"-{args[0]}" if number == "double" else f"Exact{{0}} - {args[0]}"
        case _:
            # Converted, so that a compiler sees neither a bool against 2 nor an integer against a float32.
            is_mixed = len({arg.type for arg in node.args}) > 1
            text = f" {node.op} ".join(f"{number}({arg})" if is_mixed else arg for arg in args)
    return f"({text})" if is_operand else text


def _left_operand(node: Formula, name: Callable[[str], str], number: str) -> str:
    """In the type that the arithmetic is done in."""
    left = node.args[0]
    if number == "double":
        return f"double({formula(left, name)})"
    if left.op not in _PRECEDENCE:
        return f"Exact{{{formula(left, name)}}}"
    return formula(left, name, is_operand=_PRECEDENCE[left.op] < _PRECEDENCE[node.op])
