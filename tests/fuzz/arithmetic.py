"""The language's rules for single numbers.

An integer or a bool is Python's. A float is a pair: its value, and a bound on how far any correct evaluation may be
from it, whatever its order of summing or its use of fused multiply-add. None stands for a value that rounding could
decide either way, such as the floor of nearly 1, and is not compared.
"""

import itertools
import math
import operator
import struct

import numpy as np

from fuzz.cases import numpy_dtype

NAN = (math.nan, 0.0)
COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt}
COMPARISONS[">="] = operator.ge
_LARGEST, _SMALLEST = 1e36, 1e-36
_FUNCTION_ULPS = 6
_BASIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_INTEGER = {**_BASIC, "//": operator.floordiv, "%": operator.mod, "**": lambda a, b: pow(a, b, 2**64), "abs": abs}
_INTEGER |= {"minimum": min, "maximum": max, "negate": operator.neg, "sign": lambda a: (a > 0) - (a < 0)}
_INTEGER |= dict.fromkeys(["floor", "ceil", "round"], int)
_INTEGER |= {"&": operator.and_, "|": operator.or_, "^": operator.xor, "~": operator.invert}
_INTEGER |= {"<<": operator.lshift, ">>": operator.rshift}
_STEPS = {"floor": np.floor, "ceil": np.ceil, "round": np.rint, "sign": np.sign}
_MONOTONIC = {name: getattr(np, name) for name in ["sqrt", "exp", "expm1", "log", "log1p", "tanh"]}
_MONOTONIC |= {"erf": math.erf, "rsqrt": lambda a: 1 / np.sqrt(a), "sigmoid": lambda a: 1 / (1 + np.exp(-a))}
_MONOTONIC["softplus"] = lambda a: np.logaddexp(a, 0)
_MONOTONIC |= {name: getattr(np, name) for name in ["exp2", "log2", "log10", "sinh"]} | {"erfc": math.erfc}
_MONOTONIC |= {f"a{name}": getattr(np, f"arc{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]}


def wrapped(number, bits=64, is_signed=True):
    half = 2 ** (bits - 1) if is_signed else 0
    return (number + half) % 2**bits - half


def integer_call(op, args):
    return wrapped(_INTEGER[op](*args))


def _is_single(number):
    return abs(number) < _LARGEST and struct.unpack("f", struct.pack("f", number))[0] == number


def ends(number):
    value, error = number
    return (value - error, value + error) if error else (value,)


def agreed(results):
    first, *rest = results
    return first if all(other == first for other in rest) else None


def compare(op, left, right):
    if not (left[1] or right[1]) or not abs(left[0] - right[0]) <= left[1] + right[1]:
        return COMPARISONS[op](left[0], right[0])
    return None


def stable_order(keys, kind):
    """With NaN last. None if two neighbours are too close to tell."""
    if kind != "float":
        return sorted(range(len(keys)), key=keys.__getitem__)
    order = sorted(range(len(keys)), key=lambda at: (1, 0) if math.isnan(keys[at][0]) else (0, keys[at][0]))
    return None if any(compare("<", keys[a], keys[b]) is None for a, b in itertools.pairwise(order)) else order


def rounded(number, dtype):
    low, *_, high = [float(np.float64(end).astype(numpy_dtype(dtype))) for end in ends(number) * 2]
    if low == high or math.isnan(low):
        return low, 0.0
    return ((low + high) / 2, (high - low) * 0.5001) if math.isfinite(high - low) else None


def saturated(number, dtype):
    limits = np.iinfo(dtype)
    return 0 if number != number else int(max(limits.min, min(limits.max, number)))


class Floats:
    """Arithmetic in one float type."""

    def __init__(self, dtype):
        self.dtype, self.ulp = dtype, float(np.finfo(dtype).eps)

    def exactly(self, number):
        """A literal or an integer, converted."""
        value = float(np.dtype(self.dtype).type(number))
        return value, abs(value) * self.ulp if isinstance(number, int) and abs(number) > 2**53 else 0.0

    def _inexact(self, value, error, ulps=1):
        error += abs(value) * self.ulp * ulps + _SMALLEST
        return (value, error) if abs(value) + error < _LARGEST else None

    def _spanning(self, results, ulps):
        """From the results at the corners of the arguments' ranges, for a function that is monotonic between them."""
        results = list(map(float, results))
        if all(map(math.isfinite, results)):
            return self._inexact((max(results) + min(results)) / 2, (max(results) - min(results)) / 2, ulps)
        return (results[0], 0.0) if len(set(map(repr, results))) == 1 else None

    def call(self, op, args):
        value, error = args[0]
        if op in _BASIC or op == "/":
            return self._basic(op, *args)
        if op in ("negate", "abs"):
            return -value if op == "negate" else abs(value), error
        if op in ("minimum", "maximum"):
            return self.extreme(op[:3], args)
        if op in _STEPS:
            steps = [float(_STEPS[op](end)) for end in ends(args[0])]
            return NAN if value != value else None if agreed(steps) is None else (steps[0], 0.0)
        if op in ("sin", "cos"):
            return self._inexact(getattr(math, op)(value), error + 2 * self.ulp, 2) if math.isfinite(value) else NAN
        if op == "tan":
            return self._tangent(args[0]) if math.isfinite(value) else NAN
        if op == "cosh":
            least = [0.0] if abs(value) < error else []
            return self._spanning(map(np.cosh, [*ends(args[0]), *least]), _FUNCTION_ULPS)
        if op in ("asin", "acos", "atanh") and abs(value) + 1 < error:
            # Both ends are outside the domain, which lies between them.
            return None
        if op in _MONOTONIC:
            # The sign of a zero depends on the order of a sum.
            is_pole = op == "rsqrt" and abs(value) <= error
            return None if is_pole else self._spanning(map(_MONOTONIC[op], ends(args[0])), _FUNCTION_ULPS)
        return {"**": self._power, "atan2": self._angle}.get(op, lambda *both: self._division(op, *both))(*args)

    def _basic(self, op, left, right):
        (a, a_error), (b, b_error) = left, right
        if op == "/" and abs(b) <= b_error:
            return NAN if a != a or not (a or a_error or b_error) else None
        function = _BASIC.get(op, operator.truediv)
        value = function(a, b)
        if not (math.isfinite(a) and math.isfinite(b)):
            return self._spanning(itertools.starmap(function, itertools.product(ends(left), ends(right))), 1)
        if not (a_error or b_error) and _is_single(value) and _is_single(a) and _is_single(b):
            return value, 0.0
        if op == "*":
            return self._inexact(value, abs(a) * b_error + abs(b) * a_error + a_error * b_error)
        if op == "/":
            return self._inexact(value, (a_error + abs(value) * b_error) / (abs(b) - b_error), 2)
        return self._inexact(value, a_error + b_error)

    def _division(self, op, left, right):
        if left[1] or right[1] or (op == "//" and right[0] == 0):
            return None
        value = float((np.floor_divide if op == "//" else np.mod)(left[0], right[0]))
        return (value, 0.0) if abs(value) < 2**20 and _is_single(value) else self._spanning([value], 2)

    def _power(self, base, exponent):
        if abs(base[0]) <= base[1] and (base[1] or exponent[0] <= exponent[1]) or base[0] < 0 and exponent[1]:
            return None
        results = [np.power(a, b) for a in ends(base) for b in ends(exponent)]
        size = abs(math.log(abs(results[0]))) if 0 < abs(results[0]) < math.inf else 0
        return self._spanning(results, _FUNCTION_ULPS + 2 * size)

    def _tangent(self, angle):
        results = list(map(math.tan, ends(angle)))
        # Within less than a period, it falls only across a pole.
        return None if angle[1] > 1 or results[0] > results[-1] else self._spanning(results, _FUNCTION_ULPS)

    def _angle(self, rise, run):
        if abs(rise[0]) <= rise[1] and run[0] <= run[1]:
            return None
        return self._spanning([math.atan2(a, b) for a in ends(rise) for b in ends(run)], _FUNCTION_ULPS)

    def extreme(self, how, terms):
        if any(value != value for value, _ in terms):
            return NAN
        best = max if how == "max" else min
        low, high = (best(value + side * error for value, error in terms) for side in (-1, 1))
        return (low, 0.0) if low == high else ((low + high) / 2, (high - low) / 2 + abs(high) * self.ulp)

    def search(self, how, terms):
        values = [value if how == "argmax" else -value for value, _ in terms]
        best = int(np.argmax(values))
        rivals = (term for at, term in enumerate(terms) if at != best)
        return None if any(compare("==", terms[best], term) is None for term in rivals) else best

    def sum(self, terms):
        total, size = sum(value for value, _ in terms), sum(abs(value) for value, _ in terms if math.isfinite(value))
        if size > _LARGEST:
            return None
        if (
            not math.isfinite(total)
            or size < 2**15
            and all(not error and value * 256 % 1 == 0 for value, error in terms)
        ):
            return float(total), 0.0
        return self._inexact(total, sum(error for _, error in terms) + size * self.ulp * len(terms) / 2)

    def product(self, terms):
        sizes = [abs(value) + error for value, error in terms if math.isfinite(value) and (value or error)]
        # Some order of multiplying would overflow or vanish.
        if sum(abs(math.log(size)) for size in sizes) > math.log(_LARGEST):
            return None
        total = (1.0, 0.0)
        for term in terms:
            total = total and self._basic("*", total, term)
        is_exact = total and not total[1] and (not total[0] or not math.isfinite(total[0]) or len(terms) < 3)
        return total if is_exact or not total else self._inexact(*total, len(terms))
