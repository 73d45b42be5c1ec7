"""Hints for unknown functions, powers of literals, and warnings of faults that every call would meet."""

import numpy as np
import pytest
import torch
from spec_cases import refusal
from support import opgen_command, write_specs

from opgen.analysis import analyse
from opgen.lang.builtins import BUILTINS
from opgen.lang.functions import library_functions
from opgen.lang.hints import RECIPES, help_for_unknown
from opgen.loading import import_package
from opgen.runtime.python.math.primitives import FUNCTIONS
from opgen.toolchain.cache import cached_package

KNOWN = [*FUNCTIONS, *BUILTINS, *library_functions()]
LIBRARIES = (torch, torch.nn.functional, torch.special, torch.linalg, np)


def spec(math, dtype="float32", name="Op", extra=""):
    return f"name: {name}\ninputs:\n  x: {dtype}[D]\noutputs:\n  y: {dtype}[D]\n{extra}compute: |\n  {math}\n"


def reference(folder, name, text):
    return import_package(cached_package(write_specs(folder, name, text), with_library=False).folder).reference


@pytest.mark.parametrize("function", ["softmin", "msort", "sinc", "arctan", "erfcx", "erfinv"])
def test_a_missing_function_is_not_taken_for_a_misspelling(tmp_path, function):
    message = refusal(write_specs(tmp_path, "hints", spec(f"y = {function}(x)")))
    assert "unknown function" in message and "did you mean" not in message
    assert "help: write `" in message or "has no such function" in message


def test_no_function_of_numpy_or_torch_gets_a_spelling_hint():
    names = {name for library in LIBRARIES for name in dir(library) if callable(getattr(library, name))}
    names = {name for name in names if name.islower() and name == name.strip("_") and name not in KNOWN}
    assert [name for name in sorted(names) if "did you mean" in help_for_unknown(name, KNOWN)] == []


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("sqr", "sqrt"), ("sigmiod", "sigmoid"), ("Tanh", "tanh"), ("maximun", "maximum"), ("exxp", "exp")],
)
def test_a_misspelling_gets_one(typed, meant):
    assert help_for_unknown(typed, KNOWN) == f"did you mean `{meant}`?"


def _in_torch(name, x):
    function = next(getattr(library, name) for library in LIBRARIES if hasattr(library, name))
    if name == "std":
        return function(x, correction=0)
    if name in ("logsumexp", "softmin"):
        return function(x, 0)
    return function(x, *{"arctan2": [x + 1], "hypot": [x + 1], "pow": [x + 1], "clamp": [0, 0.5]}.get(name, []))


def test_each_recipe_gives_its_functions_values(tmp_path):
    start = "a, b, low, high = x, x + 1, 0, 0.5\n  y = "
    names = [names.split()[0] for names in RECIPES]
    texts = [spec(start + recipe, "float64", f"Op{number}") for number, recipe in enumerate(RECIPES.values())]
    functions = reference(tmp_path, "recipes", "---\n".join(texts))
    x = torch.tensor([-0.7, 0.2, 0.9, 1.6, -2.5], dtype=torch.float64)
    for number, name in enumerate(names):
        expected = _in_torch(name, x).double().expand(5)
        np.testing.assert_allclose(getattr(functions, f"op{number}")(x.numpy()), expected, 1e-12, err_msg=name)


def test_a_negative_power_of_two_literals_is_a_float(tmp_path):
    functions = reference(tmp_path, "powers", spec("y = x * 10 ** -6 + (-2) ** -1 + 2 ** 3 // 3", "float64"))
    np.testing.assert_allclose(functions.op(np.float64([1e6, 4e6])), [2.5, 5.5])
    assert not analyse(tmp_path).warnings


def test_a_spec_that_needs_that_power_to_be_an_integer_still_runs(tmp_path):
    flag = "attributes: {flag: {type: bool, default: false}}\n"
    functions = reference(tmp_path, "integers", spec("y = x * 10 ** -6 if flag else x + 1", "int64", extra=flag))
    assert functions.op(np.int64([2**60])).tolist() == [2**60 + 1]
    assert "negative power" in analyse(tmp_path).warnings[0]


@pytest.mark.parametrize(
    ("math", "extra", "words"),
    [
        ("y = x // 0", "", ":7:7: warning: this divides an integer by zero"),
        ("y = x % (D - D)", "", "divides an integer by zero"),
        ("y = x ** -1", "", "negative power"),
        ("y = x * D ** (1 - 3)", "", "negative power"),
        ("y = take(x, D=index(D) - 1)", "", "reads outside the axis `D`"),
        ("y = take(x, D=index(D) + 1)", "", "reads outside the axis `D`"),
        ("y = take(x, D=D - index(D))", "", "reads outside the axis `D`"),
        ("y = x + take(x, D=-1)", "", "reads outside the axis `D`"),
        ("y = x + max(index(0), 0)", "", "`max` of an empty axis"),
        ("y = x", "require: [1 > 2]\n", "never holds"),
        ("y = x", "dims: {K: 1 - 2}\n", "`K` is negative"),
    ],
)
def test_generate_warns_of_a_fault_that_every_call_meets(tmp_path, math, extra, words):
    result = opgen_command("generate", write_specs(tmp_path, "sure", spec(math, "int64", extra=extra)), cwd=tmp_path)
    assert result.returncode == 0 and words in result.stderr and "every call" in result.stderr


@pytest.mark.parametrize(
    "math",
    [
        "y = take(x, D=D - 1 - index(D))",
        "y = take(x, D=index(D) - 1, fill=0)",
        "y = take(x, D=2 * index(D))",
        "y = x + take(x, D=5)",
        "y = x // (D - 1)",
        "unused = x // 0\n  y = x",
    ],
)
def test_there_is_no_warning_where_some_call_succeeds(tmp_path, math):
    assert not analyse(write_specs(tmp_path, "sure", spec(math, "int64"))).warnings
