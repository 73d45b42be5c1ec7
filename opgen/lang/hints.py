"""What to say of a function that `compute` lacks. A near name is often other math: `sinc` is no misspelt `sin`."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

MATRIX_PRODUCT = "axes line up by name, so a matrix product is `sum(a * b, K)`"

# Functions of NumPy and torch, as `compute` says them.
RECIPES = {
    "absolute fabs": "abs(x)",
    "amax": "max(x, D)",
    "amin": "min(x, D)",
    "arccos": "acos(x)",
    "arccosh": "acosh(x)",
    "arcsin": "asin(x)",
    "arcsinh": "asinh(x)",
    "arctan": "atan(x)",
    "arctan2": "atan2(a, b)",
    "arctanh": "atanh(x)",
    "clamp": "clip(x, low, high)",
    "elu": "where(x > 0, x, expm1(x))",
    "expit": "sigmoid(x)",
    "hypot": "sqrt(a * a + b * b)",
    "logit": "log(x / (1 - x))",
    "logsigmoid": "-softplus(-x)",
    "mish": "x * tanh(softplus(x))",
    "norm": "sqrt(sum(x * x, D))",
    "pow power": "a ** b",
    "reciprocal": "1 / x",
    "rint": "round(x)",
    "sgn": "sign(x)",
    "softmin": "softmax(-x, D)",
    "softsign": "x / (1 + abs(x))",
    "square": "x ** 2",
    "std": "sqrt(var(x, D))",
    "trunc fix": "sign(x) * floor(abs(x))",
}
_ADVICE = {
    "cat concat concatenate": "to join two values along `D`, store `stack(a, b)` in an output with the axis `2*D`",
    "chunk split": "give the input an axis `2*D`, and write `a, b = unstack(x, 2)`",
    "matmul dot einsum mm bmm": MATRIX_PRODUCT,
    "transpose permute reshape unsqueeze": "axes line up by name, and an output is laid out as its type says",
    "topk top_k": "the positions of the `k` largest are `take(argsort(-x, D), D=index(k))`",
    "scatter scatter_add index_add segment_sum bincount": "write `scatter_sum(x, E, N=i)`",
    "msort": "write `sort(x, D)`",
    "detach": "write `stop_gradient(x)`",
    "arange": "write `index(D)`",
    "gather index_select take_along_axis": "write `take(x, D=i)`",
    **{names: f"write `{recipe}`" for names, recipe in RECIPES.items()},
}
_HELP = {name: help for names, help in _ADVICE.items() for name in names.split()}
# Those that NumPy lacks, and that lie within a slip of the finger of a function here.
_ONLY_IN_TORCH = frozenset("celu erfcx expm glu prelu relu6 rrelu selu smm sub".split())


def help_for_unknown(function: str, known: Iterable[str]) -> str:
    import numpy

    known = list(known)
    if function in _HELP:
        return _HELP[function]
    is_other_math = function in _ONLY_IN_TORCH or function in dir(numpy)
    if not is_other_math and (meant := _misspelt(function, known)):
        return f"did you mean `{meant}`?"
    return f"`compute` has no such function, so write it out or use a `cpp` body; it has {', '.join(known)}"


def _misspelt(word: str, known: list[str]) -> str | None:
    near = [name for name in known if _is_one_slip(word.lower(), name)]
    return next(iter(difflib.get_close_matches(word.lower(), near, n=1, cutoff=0)), None)


def _is_one_slip(word: str, name: str) -> bool:
    """The same but for one letter that is added, dropped, changed, or swapped with its neighbour."""
    while word and name and word[0] == name[0]:
        word, name = word[1:], name[1:]
    return word[1:] in (name, name[1:]) or word == name[1:] or word[1::-1] + word[2:] == name
