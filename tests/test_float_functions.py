"""The less common float functions in each form, and their derivatives. test_accuracy.py has the kernels' bounds."""

import math

import numpy as np
import pytest
import torch
from forms import FORMS, Call
from support import write_specs
from test_accuracy import EXACT, arguments, assert_same_bits

from opgen.analysis import analyse
from opgen.loading import import_package
from opgen.toolchain.cache import cached_package

LN2, LN10, GAUSS = math.log(2), math.log(10), 2 / math.sqrt(math.pi)
ORDINARY, INSIDE, POSITIVE = [-3, -1.2, -0.3, 0, 0.6, 2.5], [-0.9, -0.5, 0, 0.2, 0.5, 0.8], [0.1, 0.7, 1, 2, 30]
AT_THE_ENDS = [-0.9999999, -1e-10, 1e-5, 0.9999]

# Ordinary arguments, those where a careless derivative cancels or overflows in float32, and the first two derivatives.
FUNCTIONS = {
    "exp2": (ORDINARY, [-120, 127.9], lambda x: LN2 * 2**x, lambda x: LN2**2 * 2**x),
    "log2": (POSITIVE, [1e-18, 1e18], lambda x: 1 / (LN2 * x), lambda x: -1 / (LN2 * x * x)),
    "log10": (POSITIVE, [1e-18, 1e18], lambda x: 1 / (LN10 * x), lambda x: -1 / (LN10 * x * x)),
    "tan": (ORDINARY, [1e-10, 1.5707963, 1e6], lambda x: np.cos(x) ** -2, lambda x: 2 * np.sin(x) / np.cos(x) ** 3),
    "asin": (INSIDE, AT_THE_ENDS, lambda x: (1 - x * x) ** -0.5, lambda x: x * (1 - x * x) ** -1.5),
    "acos": (INSIDE, AT_THE_ENDS, lambda x: -((1 - x * x) ** -0.5), lambda x: -x * (1 - x * x) ** -1.5),
    "atan": (ORDINARY, [1e-10, -1e9, 1e30], lambda x: 1 / (1 + x * x), lambda x: -2 * x / (1 + x * x) ** 2),
    "sinh": (ORDINARY, [1e-10, -89.4, 89.4], np.cosh, np.sinh),
    "cosh": (ORDINARY, [1e-10, -89.4, 89.4], np.sinh, np.cosh),
    "asinh": (ORDINARY, [1e-10, -1e18, 1e30], lambda x: (1 + x * x) ** -0.5, lambda x: -x * (1 + x * x) ** -1.5),
    "acosh": ([1.1, 2, 30], [1.0000001, 1e9, 1e30], lambda x: (x * x - 1) ** -0.5, lambda x: -x * (x * x - 1) ** -1.5),
    "atanh": (INSIDE, AT_THE_ENDS, lambda x: 1 / (1 - x * x), lambda x: 2 * x / (1 - x * x) ** 2),
    "erfc": (
        ORDINARY,
        [1e-10, -9, 9, 1e30],
        lambda x: -GAUSS * np.exp(-x * x),
        lambda x: 2 * GAUSS * x * np.exp(-x * x),
    ),
}
# The other forms join several of their library's functions, so they have twice the kernels' allowance.
MOST_ULPS = 8

SPECS = "".join(
    f"name: {name.capitalize()}\ntypes: {{T: [float32, float64]}}\n"
    f"inputs: {{x: T}}\noutputs: {{y: T}}\ncompute: y = {name}(x)\n---\n"
    for name in FUNCTIONS
) + (
    "name: Namesakes\ninputs: {tan: 'float32[N]'}\nattributes: {log2: {type: float, default: 8}}\n"
    "outputs: {erfc: 'float32[N]'}\ncompute: |\n"
    "  def cosh(v):\n      return -v\n"
    "  exp2 = exp2(tan)\n  erfc = tan(tan) + log2(log2) * exp2 + erfc(exp2) + cosh(tan)\n"
)


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    return write_specs(tmp_path_factory.mktemp("floats"), "float_functions", SPECS)


@pytest.fixture(scope="module")
def ops(specs):
    return import_package(cached_package(specs, options={"OPGEN_HIGHEST_ISA": "avx2"}).folder)


@pytest.fixture(scope="module")
def run(specs, ops):
    analysed = {op.function_name: op for op in analyse(specs).project.ops}
    return lambda form, name, x: FORMS[form]([Call(ops, analysed[name], [x], {})])[0][0]


@pytest.fixture(scope="module", params=["float32", "float64"])
def x(request):
    special = [0, 1, 89.4, 710.4, np.finfo(request.param).max, np.inf, np.nan]
    special = np.array(special, request.param)
    return np.concatenate([special, -special, arguments(request.param)[::23]])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_form_gives_the_functions_values(run, x, name, form):
    got, info = run(form, name, x), np.finfo(x.dtype)
    with np.errstate(all="ignore"):
        wanted = EXACT[name](x.astype(np.longdouble)).astype(x.dtype)
    is_special = ~np.isfinite(wanted) | (wanted == 0)
    assert got.dtype == x.dtype
    assert_same_bits(got[is_special], wanted[is_special])
    got, wanted = got[~is_special], wanted[~is_special]
    is_normal = np.abs(wanted) >= info.tiny
    assert (np.abs(got[~is_normal]) <= info.tiny).all()
    np.testing.assert_array_max_ulp(got[is_normal], wanted[is_normal], MOST_ULPS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_exact_on_powers_of_the_base(run, form, dtype):
    info = np.finfo(dtype)
    whole = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_same_bits(run(form, "exp2", dtype(whole)), np.ldexp(dtype(1), whole))
    assert_same_bits(run(form, "log2", np.ldexp(dtype(1), whole)), dtype(whole))
    assert run(form, "log10", dtype([10**k for k in range(11)])).tolist() == list(range(11))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_match_finite_differences(ops, name):
    x = torch.tensor(FUNCTIONS[name][0], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(getattr(ops.torch, name), x)
    assert torch.autograd.gradgradcheck(getattr(ops.torch, name), x)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_derivatives_neither_cancel_nor_overflow(ops, name):
    _, points, *derivatives = FUNCTIONS[name]
    # Enough of them to reach torch's vector code.
    x = torch.tensor(points * 32, dtype=torch.float32, requires_grad=True)
    got = getattr(ops.torch, name)(x)
    for derivative in derivatives:
        (got,) = torch.autograd.grad(got, x, torch.ones_like(x), create_graph=True)
        wanted = derivative(x.detach().double().numpy())
        np.testing.assert_allclose(got.detach(), wanted, rtol=1e-6, atol=np.finfo(np.float32).tiny)


@pytest.mark.parametrize("form", FORMS)
def test_a_spec_may_use_their_names_for_its_own_things(run, form):
    x = np.linspace(-1, 1, 21)
    wanted = np.tan(x) + 3 * 2**x + EXACT["erfc"](2**x) - x
    np.testing.assert_allclose(run(form, "namesakes", np.float32(x)), wanted, rtol=1e-6)
