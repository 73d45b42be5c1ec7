"""Loops, scatters, sorts and bit operations, in the kernel and in every other form."""

import re

import numpy as np
import pytest
import torch
from compiling import small
from forms import FORMS, language_runner, same
from support import ROOT, opgen_command, write_specs

from opgen.errors import OpgenError
from opgen.explain.report import explanation
from opgen.loading import import_package
from opgen.targets.cpu import CPU
from opgen.toolchain.cache import cached_package

RNG = np.random.default_rng(0)
# The ONNX form reproduces no run-time errors.
raising = pytest.mark.parametrize("run", ["kernel", "numpy", "torch"], indirect=True)


@pytest.fixture(scope="module", params=FORMS)
def run(request):
    return language_runner(request.param)


def whole_numbers(*shape):
    return RNG.integers(-9, 9, shape).astype(np.float32)


@pytest.mark.parametrize("edges", [0, 1, 75])
def test_scatters(run, edges):
    x, at = whole_numbers(edges, 19), RNG.integers(-2, 42, edges)
    total, highest, lowest = run("scatters", x, at, n=40, drop=True)
    sent = [np.flatnonzero(at == place) for place in range(40)]
    same(total, [x[each].sum(0) for each in sent], np.float32)
    same(highest, [x[each].max(0) if len(each) else [-1] * 19 for each in sent], np.float32)
    same(lowest, [each[0] + 1 if len(each) else 0 for each in sent], np.int64)


@raising
@pytest.mark.parametrize("position", [-1, 3, 2**40])
def test_a_scatter_outside_the_result_is_an_error(run, position):
    with pytest.raises(Exception, match=f"Scatters.*{position}"):
        run("scatters", whole_numbers(2, 5), np.array([0, position]), n=3, drop=False)


@pytest.mark.parametrize(("width", "k"), [(0, 0), (5, 5), (75, 3), (300, 40)])
def test_sorts_are_stable_with_nan_last(run, width, k):
    x = RNG.choice(np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, 2, -3]), (7, width))
    order, ascending, largest = run("sorts", x, k=k)
    same(order, np.argsort(x, 1, kind="stable"), np.int64)
    same(ascending, np.sort(x, 0), np.float32)
    same(largest, np.argsort(-x, 1, kind="stable")[:, :k], np.int64)


def test_bit_operations(run):
    a, b = RNG.integers(-(2**63), 2**63, 75), np.arange(75) % 64
    mixed, shifted = run("bits", a, b)
    same(mixed.T, [a & b, a | b, a ^ b, ~a], np.int64)
    same(shifted.T, [a << b, a >> b], np.int64)


@raising
@pytest.mark.parametrize("count", [-1, 64])
def test_a_shift_outside_the_bits_is_an_error(run, count):
    with pytest.raises(Exception, match="Bits.*shift"):
        run("bits", np.array([1, 1]), np.array([0, count]))


def test_running_extremes_keep_nan(run):
    x = whole_numbers(9, 19)
    x[4, ::3] = np.nan
    same(run("running", x), [np.maximum.accumulate(x), np.minimum.accumulate(x)], np.float32)


@pytest.mark.parametrize(("steps", "rounds"), [(0, 2), (1, 0), (6, 2)])
def test_loops_nest_and_widen_what_they_carry(run, steps, rounds):
    x, weights = whole_numbers(steps, 19), [0.5, 1, 2, -1, 0.25, 3]
    states = [np.ones(19)]
    for step in range(steps):
        doubled = np.minimum(states[-1] * 2**rounds, 9) if rounds else states[-1]
        states.append(doubled - x[step] * weights[step])
    y, last, pair = run("steps", x, rounds=rounds, weights=weights)
    same(y, np.array(states)[1:], np.float32)
    same(last, states[-1], np.float32)
    same(pair, [0, 1, 1, 2, 3, 5, 8, 13][steps : steps + 2], np.int64)


@raising
@pytest.mark.parametrize(("rounds", "weights", "cause"), [(-1, [1.0, 1.0], "rounds"), (1, [1.0], "weights")])
def test_a_negative_count_or_a_short_list_is_an_error(run, rounds, weights, cause):
    with pytest.raises(Exception, match=f"Steps.*{cause}"):
        run("steps", whole_numbers(2, 3), rounds=rounds, weights=weights)


@pytest.fixture(scope="module")
def in_torch():
    folder = cached_package(ROOT / "tests" / "language", options={"OPGEN_HIGHEST_ISA": "avx2"}).folder
    return import_package(folder).torch


def gradient(function, x):
    x = torch.tensor(x, requires_grad=True)
    outputs = [each for each in function(x) if each.is_floating_point()]
    loss = sum((each * torch.arange(each.numel()).view_as(each)).square().sum() for each in outputs)
    [first] = torch.autograd.grad(loss, x, create_graph=True)
    return first, torch.autograd.grad(first.sum(), x)


def test_gradients_at_ties_are_torchs(in_torch):
    x, at = whole_numbers(12, 3) // 4, torch.arange(12) % 4

    def scatters(x):
        highest = torch.full((5, 3), -9.0).scatter_reduce(0, at[:, None].expand(12, 3), x, "amax", include_self=False)
        return torch.zeros(5, 3).index_add(0, at, x), highest

    for ours, theirs in [
        (lambda x: in_torch.scatters(x, at, n=5, drop=False), scatters),
        (lambda x: in_torch.sorts(x, k=1), lambda x: [x.sort(dim=0, stable=True).values]),
        (in_torch.running, lambda x: [x.cummax(0).values, x.cummin(0).values]),
    ]:
        torch.testing.assert_close(gradient(ours, x), gradient(theirs, x))


def loops(count, inner):
    return "".join(f"{'    ' * depth}for t{depth} in range(L):; " for depth in range(count)) + "    " * count + inner


MISTAKES = {
    "for t in range(L):;     y[t] = x[t] + y": ("can be read only after its loop", "carry it"),
    "for t in range(L):;     h = x[t]; y = h": ("`h` ended with its loop", "assign it before the loop"),
    "for t in range(L):;     y[t] = x": ("has the axis `L`", "as in `x[t]`"),
    "for t in range(L):;     y[t] = x[t - 1]": ("exactly one loop variable", "take("),
    "for t in range(L):;     y = x": ("would end with this loop", "y[t] = ..."),
    "for t in range(L):;     x = x + 1; y = x": ("is an input", "carry a temporary"),
    "for t in range(3):;     y[t] = 1": ("one named size", "under `dims`"),
    "h = x; " + loops(5, "h = h + 1") + "; y = h": ("over the limit of 4 levels", "split the op"),
    "h = x; " + "".join(f"g{n} = h; for _ in range(L):;     h = h + g{n}; " for n in range(33)) + "y = h": (
        "over the limit of 32",
        "split the op",
    ),
    "y = scatter_sum(x, L, D=at)": ("`D`", "consume"),
    "y = scatter_sum(x, at, L=at)": ("not an axis", ""),
    "y = scatter_sum(x, L, L=x)": ("must be an integer", "cast"),
    "y = scatter_sum(x, L, L=at, fill=1)": ("fill", ""),
    "y = x << 1": ("must be a bool or an integer", "cast"),
}


@pytest.mark.parametrize("math", MISTAKES, ids=lambda math: math[:50])
def test_a_mistake_gets_its_place_and_a_fix(math):
    with pytest.raises(OpgenError, match=r"op\.yaml:\d+:\d+: error") as raised:
        small("x: L, D; at: int64[L]", "L, D", math)
    error, help = str(raised.value).split("\nhelp: ", 1)
    assert MISTAKES[math][0] in error and MISTAKES[math][1] in help


RECURRENCE = "h = 0.0; for t in range(L):;     h = tanh(h + x[t] - mean(h, D));     y[t] = h"


def test_the_scratch_memory_of_a_loop_does_not_grow_with_its_steps():
    text = explanation(small("x: B, L, D", "B, L, D", RECURRENCE), CPU, with_passes=False)
    scratch = [line for line in text.splitlines() if "Scratch memory" in line]
    assert "for t in range(L):" in text and scratch and not any("L" in line for line in scratch)


def test_diff_sees_a_change_within_a_loop_but_not_a_new_name(tmp_path):
    def project(name, math):
        head = 'name: Op\ninputs: {x: "float32[L, D]"}\noutputs: {y: "float32[L, D]"}\ncompute: |\n  '
        write_specs(tmp_path / name, "steps", head + math.replace("; ", "\n  "))
        return tmp_path / name

    old = project("old", RECURRENCE)
    renamed = project("renamed", RECURRENCE.replace("[t]", "[step]").replace("for t", "for step"))
    assert "warning" not in opgen_command("diff", old, renamed).stdout
    assert "warning" in opgen_command("diff", old, project("changed", RECURRENCE.replace("+", "-"))).stdout


def test_a_table_that_a_loop_reads_along_both_axes_has_neighbouring_lanes_both_ways():
    math = "u = 1.0; for _ in range(N):;     v = 1 / sum(x * u, N);     u = 1 / sum(x * v, M); y = x * u"
    text = explanation(small("x: N, M", "N, M", math), CPU, with_passes=False)
    steps = text[text.index("carrying (running_u)") : text.index("is now")]
    assert re.findall(r"for (\w) in \w, \d vectors a step:\n.*\n.* = (.*)", steps) == [
        ("m", "x[n, m]"),
        ("n", "x_buffer[m, n]"),
    ]
