"""Uses what is known of the values in a softmax, to spare it divisions and tests."""

from __future__ import annotations

import math

from opgen.loops.algebra import call, is_call, rewritten, unchanged
from opgen.loops.values import Reduction, Value
from opgen.loops.version import Version
from opgen.passes.sides import is_float_sum
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Const, Convert, Pointwise, Scalar
from opgen.targets.target import CpuTarget

_SMOOTH = ("add", "subtract", "multiply", "divide", "tanh")
_MODERATE = 2.0**64


def scale_by_reciprocals(version: Version, target: CpuTarget) -> Version:
    """Where the scores of a softmax are products divided by a number, multiplies them by its reciprocal."""
    values = version.values()
    scaled = set(filter(_is_scaled_sum, walk(filter(None, map(_scores_of, values)), _smooth_operands)))
    done: dict[Value, Value] = {}
    for value in (each for each in values if each in scaled):
        dividend, divisor = value.args
        done[value] = _times_reciprocal(rewritten([dividend], unchanged, version.labels, done)[dividend], divisor)
        version.labels.inherit(value, done[value])
    return version.rewritten(unchanged, done) if done else version


def shorten_softmaxes(version: Version, target: CpuTarget) -> Version:
    """The `exp` of a value less its maximum cannot overflow, and nor can the reciprocal of their sum."""

    def rule(value: Value) -> Value | None:
        match value:
            # Under a mask, the test also finds whole steps that are hidden.
            case Pointwise("exp", (exponent,)) if (scores := _scores_of(value)) and not is_call(scores, "where"):
                return call("exp_of_negative", exponent)
            case Pointwise("divide", (powers, Reduction("sum", over, (term,)) as total)) if term is powers:
                shift = powers.args[0].args[1] if _scores_of(powers) else None
                if isinstance(shift, Reduction) and shift.over == over:
                    return _times_reciprocal(powers, total)
        return None

    return version.rewritten(rule)


def _times_reciprocal(dividend: Value, divisor: Value) -> Value:
    return call("multiply", dividend, call("divide", Const(1.0), divisor))


def _scores_of(powers: Value) -> Value | None:
    """If they are `exp(scores - max(scores))`."""
    match powers:
        case Pointwise("exp" | "exp_of_negative", (Pointwise("subtract", (scores, shift)),)):
            highest = _maximum_in(shift)
            return scores if highest and highest.terms == (scores,) else None
    return None


def _maximum_in(shift: Value) -> Reduction | None:
    """The one that it is, wherever that is finite."""
    match shift:
        case Pointwise("where", (Pointwise("less", (Pointwise("abs", (tested,)), Const(math.inf))), highest, _)):
            return _maximum_in(highest) if tested is highest else None
    return shift if isinstance(shift, Reduction) and shift.how == "max" else None


def _smooth_operands(value: Value) -> tuple[Value, ...]:
    """Those in which a last bit stays a last bit."""
    if is_call(value, "where"):
        return value.args[1:]
    return value.args if is_call(value, *_SMOOTH) else ()


def _is_scaled_sum(value: Value) -> bool:
    if not is_call(value, "divide") or not _is_moderate(value.args[1]):
        return False
    return any(map(is_float_sum, walk(value.args[:1], _smooth_operands)))


def _is_moderate(value: Value) -> bool:
    """Whether its reciprocal is a normal number, unless it is an empty size."""
    match value:
        case Pointwise("sqrt", (operand,)) | Convert(operand):
            return _is_moderate(operand)
        case Const(number):
            return 1 / _MODERATE < number < _MODERATE
    return isinstance(value, Scalar) and value.formula.op == "size"
