"""Compares what a form gave with what the interpreter expects."""

import re

import numpy as np

from fuzz.programs import kind_of

_RUN_TIME_ERROR = re.compile(
    r"Fuzz\d+.*(division by zero|negative exponent|is outside axis|over the empty axis|have an item|a shift)"
)
_UNSUPPORTED = re.compile(r"cannot run its math in .*NOT_IMPLEMENTED.*implementation for Erf\b")


def mismatch(program, case, expected, form, result, tally):
    """What is wrong, or None. `tally` counts what was and was not compared."""
    if isinstance(result, str):
        if form == "onnx" and program.float_type == "float64" and _UNSUPPORTED.search(result):
            tally["calls that ONNX Runtime has no float64 op for"] += 1
            return None
        if form == "onnx" and expected.may_fail and not case.is_huge and not result.startswith("Crash"):
            return None
        # The torch form always makes every output.
        if _RUN_TIME_ERROR.search(result) and (expected.may_fail or form == "torch" and not all(case.wanted)):
            tally["calls that failed as they should"] += 1
            return None
        return f"it failed with {result[:600]}"
    if expected.must_fail:
        return None if form == "onnx" else "it succeeded, but must fail"
    tally["calls compared"] += 1
    for tensor, elements, array in zip(program.outputs, expected.outputs, result, strict=True):
        if elements is None:
            continue
        if (array.shape, array.dtype.name) != (case.shape(tensor), tensor.dtype):
            return f"{tensor.name} is {array.dtype}{array.shape}, not {tensor.dtype}{case.shape(tensor)}"
        decided = {flat: element for flat, element in elements.items() if element is not None}
        tally["elements compared"] += len(decided)
        tally["elements that rounding leaves open"] += len(elements) - len(decided)
        if decided and (wrong := _wrong_elements(tensor, array, decided)):
            at = tuple(map(int, np.unravel_index(wrong[0], array.shape)))
            return f"{tensor.name}{list(at)} is {array[at]}, not {decided[wrong[0]]} ({len(wrong)} of {len(decided)})"
    return None


def _wrong_elements(tensor, array, decided):
    positions = np.array(list(decided))
    got, wanted = array.reshape(-1)[positions], np.array(list(decided.values()))
    if kind_of(tensor.dtype) != "float":
        return positions[got != wanted].tolist()
    with np.errstate(invalid="ignore"):
        got, (value, error) = got.astype(np.float64), wanted.T
        return positions[~((got == value) | (abs(got - value) <= error) | (np.isnan(got) & np.isnan(value)))].tolist()


def differs_by_threads(one, two):
    """Work is cut up by size alone, so every bit must agree, sampled by the interpreter or not."""
    if isinstance(one, str) or isinstance(two, str):
        return isinstance(one, str) != isinstance(two, str)
    return any(a is not None and a.tobytes() != b.tobytes() for a, b in zip(one, two, strict=True))
