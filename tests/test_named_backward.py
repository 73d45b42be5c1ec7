"""`torch: {backward: ...}`, and the check of every gradient by `opgen test`."""

import textwrap

import pytest
import torch
from support import opgen_command, write_specs

import opgen
from opgen.analysis import analyse
from opgen.errors import OpgenError

SPECS = """
    name: Grow
    types: {T: [float32, float64]}
    inputs: {x: "T[N]", gain: {type: "T[N]", default: 2}, shift: {type: "T[N]", default: 0}}
    attributes: {rate: {type: float, default: 0.5}, powers: {type: floats, length: 2, default: [1, 3]}}
    outputs: {y: "T[N]", twice: "T[N]", count: "int64[]"}
    cpp: |
      for (int64_t i = 0; i < N; ++i) {
        y[i] = gain[i] * std::exp(rate * x[i]) + shift[i];
        twice[i] = (powers[1] - powers[0]) * x[i];
      }
      count[0] = N;
    torch: {backward: GrowGrad}
    ---
    name: GrowGrad
    types: {T: [float32, float64]}
    inputs: {grad_twice: "T[N]", shift: {type: "T[N]", default: 0}, y: "T[N]", gain: "T[N]", grad_y: "T[N]"}
    attributes: {powers: {type: floats, length: 2}, rate: {type: float, default: 7}}
    outputs: {grad_shift: "T[N]", grad_x: "T[N]"}
    compute: |
      grad_x = grad_y * rate * (y - shift) + grad_twice * (powers[1] - powers[0]) + 0 * gain
      grad_shift = grad_y
    ---
    name: Weigh
    inputs: {w: "float32[N]", parts: {type: "float32[N]", variadic: true}}
    outputs: {y: "float32[N]"}
    cpp: |
      std::fill_n(y.data(), N, 0.0f);
      for (const auto& part : parts) for (int64_t i = 0; i < N; ++i) y[i] += w[i] * part[i];
    torch: {backward: WeighGrad}
    ---
    name: WeighGrad
    inputs: {grad_y: "float32[N]", parts: {type: "float32[N]", variadic: true}}
    outputs: {grad_w: "float32[N]"}
    cpp: |
      std::fill_n(grad_w.data(), N, 0.0f);
      for (const auto& part : parts) for (int64_t i = 0; i < N; ++i) grad_w[i] += grad_y[i] * part[i];
    ---
    name: WrongBody
    inputs: {x: "float32[N]"}
    outputs: {y: "float32[N]"}
    cpp: for (int64_t i = 0; i < N; ++i) y[i] = std::sin(x[i]);
    torch: {backward: RoughCosine}
    ---
    name: WrongMath
    inputs: {x: "float32[N]"}
    outputs: {y: "float32[N]"}
    compute: y = sin(x)
    torch: {backward: RoughCosine}
    ---
    name: RoughCosine
    inputs: {x: "float32[N]", grad_y: "float32[N]"}
    outputs: {grad_x: "float32[N]"}
    compute: grad_x = grad_y * cos(x) * 1.03
    ---
    name: StraightThrough
    inputs: {x: "float32[N]"}
    outputs: {y: "float32[N]"}
    compute: y = cast(x + stop_gradient(round(x) - x), float16) * relu(cast(x, bfloat16))
"""


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    return write_specs(tmp_path_factory.mktemp("named"), "named_ops", SPECS)


@pytest.fixture(scope="module")
def named(specs):
    return opgen.load(specs, isa="native").torch


def leaves(count):
    return [torch.randn(5, dtype=torch.float64, requires_grad=True) for _ in range(count)]


def test_tensors_and_attributes_are_matched_by_name(named):
    x, gain, shift = leaves(3)

    def call(x, shift):
        return named.grow(x, gain.detach(), shift, rate=0.25, powers=[2, 7])[:2]

    assert torch.autograd.gradcheck(call, (x, shift))
    assert torch.autograd.gradgradcheck(call, (x, shift))


def test_what_a_call_omits_has_the_forward_ops_default(named):
    [x] = leaves(1)
    torch.testing.assert_close(torch.autograd.grad(named.grow(x)[0].sum(), x)[0], (x / 2).exp())


def test_only_what_the_other_op_reads_is_saved(named):
    x, shift = leaves(2)
    y, *_ = named.grow(x, None, shift)
    assert [each.data_ptr() for each in y.grad_fn.saved_tensors if each is not None] == [shift.data_ptr(), y.data_ptr()]


def test_a_variadic_is_passed_on_whole(named):
    w, parts = torch.randn(4, requires_grad=True), torch.randn(3, 4)
    torch.testing.assert_close(torch.autograd.grad(named.weigh(w, *parts).sum(), w)[0], parts.sum(0))


def test_it_compiles(named):
    [x] = leaves(1)
    loss = torch.compile(lambda x: named.grow(x, rate=1.0)[0].sum(), fullgraph=True, dynamic=True, backend="aot_eager")
    torch.testing.assert_close(torch.autograd.grad(loss(x), x)[0], 2 * x.exp())


def test_asking_for_a_gradient_that_no_op_gives_raises(named):
    with pytest.raises(RuntimeError, match="input 'gain' has no gradient, since GrowGrad has no output 'grad_gain'"):
        named.grow(*leaves(2))[0].sum().backward()
    with pytest.raises(RuntimeError, match="WeighGrad has no gradient"):
        named.weigh_grad(torch.ones(2, requires_grad=True), torch.ones(2)).sum().backward()


def test_opgen_test_fails_just_the_wrong_gradients(specs):
    report = opgen_command("test", specs, "--isa", "native").stdout
    assert report.endswith("6 passed, 2 failed, 0 skipped\n"), report
    for name in ("WrongBody", "WrongMath"):
        assert (
            "the gradient, against finite differences: that of x[" in report.split(f"FAILED  {name}")[1].split("\n")[1]
        )


MISTAKES = [
    ("backward: GrowGrad", "backward: GrowGard", "`GrowGard` is not another op", "did you mean `GrowGrad`"),
    ("backward: GrowGrad", "backward: Grow", "`Grow` is not another op", ""),
    ("grad_twice", "grad_twise", "`grad_twise` is no input or output of `Grow`", "did you mean `grad_twice`"),
    ("grad_twice", "grad_count", "nor the gradient of a float output", ""),
    ("grad_shift", "grad_shft", "`grad_shft` is not the gradient of a float input", "did you mean `grad_shift`"),
    ("rate: {type: float, default: 7}", "rate: {type: int, default: 7}", "has the type int, but float in `Grow`", ""),
    ("default: 7}", "default: 7}, rates: {type: int}", "`rates` of `GrowGrad` is not one of `Grow`", "`rate`"),
    ('grad_y: "T[N]"', 'grad_y: "float16[N]"', "no dtype in common with `y`", "allow float32, float64"),
    ("grad_w", "grad_parts", "`parts` of `Weigh` is variadic", ""),
    ('{grad_y: "float32[N]", parts: {type: "float32[N]", variadic: true}}', '{parts: "float32[N]"}', "in only one", ""),
    ("compute: grad_x = grad_y * cos(x) * 1.03", "external: true", "its kernel is external", "remove `backward`"),
]


@pytest.mark.parametrize(("old", "new", "message", "help"), MISTAKES, ids=[each[1][:30] for each in MISTAKES])
def test_a_name_that_matches_nothing_is_an_error(tmp_path, old, new, message, help):
    with pytest.raises(OpgenError, match=r"ops\.yaml:\d+:\d+: error") as raised:
        analyse(write_specs(tmp_path, "named_ops", SPECS.replace(old, new)))
    error, said = str(raised.value).split("\nhelp: ", 1)
    assert message in error and help in said


def test_diff_names_where_a_gradient_comes_from(specs, tmp_path):
    without = write_specs(tmp_path, "named_ops", textwrap.dedent(SPECS).replace("torch: {backward: GrowGrad}", ""))
    assert "came from `GrowGrad`, and now comes from nowhere" in opgen_command("diff", specs, without).stdout
