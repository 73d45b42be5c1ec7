"""`opgen explain`, and how generated kernels read."""

import re

import pytest
from compiling import checked, small
from fuzz.structures import draw_program
from support import ROOT, SPECS, opgen_command

from opgen.emit.cpp.math_kernel import math_kernel_source
from opgen.explain.report import explanation
from opgen.targets.cpu import CPU


def explain(*arguments):
    return opgen_command("explain", SPECS, *arguments, env={"PATH": "", "CXX": "none"})


def test_it_tells_the_math_the_versions_and_their_loops_with_no_compiler():
    result = explain("-k", "causal_softmax")
    assert (result.returncode, result.stderr) == (0, "")
    for part in [
        "weights = exp(scores - max(scores, K))",
        "Version short_K, when K < 64 and K < Q",
        "for k in K, 4 vectors a step, carrying (running_max):",
        "Vectorised along: K\n  Threads share: batch, Q\n  Scratch memory: K elements for each thread",
    ]:
        assert part in result.stdout
    assert "Slow" not in result.stdout and "After" not in result.stdout


def test_passes_shows_each_one_in_order():
    shown = re.findall(r"^After (\w+):", explain("-k", "RmsNorm", "--passes").stdout, re.MULTILINE)
    assert shown[1:-1] == [each.name for each in CPU.passes]


def test_an_op_without_math_and_an_unknown_one():
    assert "C++ body" in explain("-k", "NmsRotated").stdout
    result = explain("-k", "RmsNrom")
    assert result.returncode == 1 and "did you mean `RmsNorm`" in result.stderr


@pytest.mark.parametrize(
    ("inputs", "output", "math", "note"),
    [
        ("x: N; i: int64[M]", "M", "y = take(x, N=i)", "Slow: a gather: `x` is read one lane at a time"),
        ("x: L", "L", "y = cumsum(x, L)", "Slow: the steps along L depend on each other"),
        ("i: int64[N]; j: int64[N]", "int64[N]", "y = i % j", "Slow: `modulo` is computed one lane at a time"),
        ("x: N, D; w: D", "N, D", "y = x * exp(w)", "Scratch memory: D elements for the call"),
    ],
)
def test_it_names_what_costs(inputs, output, math, note):
    assert note in explanation(small(inputs, output, math), CPU, with_passes=False)


def test_any_program_can_be_explained_and_its_kernel_fits_the_page():
    for seed in range(60):
        program = checked(draw_program(seed).spec())
        assert "Vectorised along" in explanation(program, CPU, with_passes=seed < 10)
        assert max(map(len, math_kernel_source(program, CPU).splitlines())) <= 120


def test_the_committed_kernels_fit_the_page_and_have_no_nameless_variable():
    for path in (ROOT / "generated/cpp").rglob("*.cc"):
        assert max(map(len, path.read_text().splitlines())) <= 120, path
        assert not re.search(r"\b(t|buffer|value|case_)\d+\b", path.read_text()), path
