"""The accuracy of the vector math, and of long sums, under each instruction set."""

import math

import numpy as np
import pytest
from isas import in_process_with
from support import ISAS, run_op, write_specs

from opgen.toolchain.cache import cached_package

EXACT = {
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": lambda x: np.array(list(map(math.erf, x.astype(np.float64).tolist()))),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "expm1": np.expm1,
    "log1p": np.log1p,
    "softplus": lambda x: np.logaddexp(x, 0),
    "erfc": lambda x: np.array(list(map(math.erfc, x.astype(np.float64).tolist()))),
    **{name: getattr(np, name) for name in ("exp2", "log2", "log10", "tan", "sinh", "cosh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
MOST_ULPS = 4

SPECS = "".join(
    f"name: {name.capitalize()}\ntypes: {{T: [float32, float64]}}\n"
    f"inputs: {{x: T}}\noutputs: {{y: T}}\ncompute: y = {name}(x)\n---\n"
    for name in EXACT
) + (
    "name: Power\ninputs: {a: float32, b: float32}\noutputs: {y: float32}\ncompute: y = a ** b\n---\n"
    "name: Divide\ntypes: {T: [float32, float64]}\ninputs: {a: 'T[N]', b: 'T[N]'}\n"
    "outputs: {quotient: 'T[N]', rest: 'T[N]'}\ncompute: |\n  quotient = a // b\n  rest = a % b\n---\n"
    "name: Sums\ninputs: {x: 'float32[N, D]'}\n"
    "outputs: {rows: 'float32[N]', columns: 'float32[D]', all: 'float32[]'}\n"
    "compute: |\n  rows = sum(x, D)\n  columns = sum(x, N)\n  all = sum(x, N, D)\n"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return cached_package(write_specs(tmp_path_factory.mktemp("accuracy"), "accuracy_ops", SPECS)).folder


def arguments(dtype):
    """Every exponent, the ordinary range densely, and the neighbours of each place where a routine changes course."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    bits = np.dtype(f"u{info.bits // 8}")
    anywhere = rng.integers(0, np.iinfo(bits).max, 300_000, bits).view(dtype)
    dense = [rng.uniform(-limit, limit, 150_000) for limit in (1, 5, 100, 30_000)]
    places = [0, 1, 2 / 3, 4 / 3, 3.92, 9, 87.3, 88, 88.376, 88.7228, 103.9, 120, 709.78, 2e4, info.tiny, info.max]
    places += [0.5, 9.19, 9.36, 26.5, 89.41598, 126, 127.5, 128, 150, 700, 710.47586, 1000, 1024, 2**30]
    places = np.array(places + [turn * math.pi / 4 for turn in range(1, 28_000)], dtype)
    near = (places.view(bits)[:, None] + np.arange(-2, 3).astype(bits)).view(dtype).ravel()
    dense.append(rng.choice([-1, 1], 50_000) + rng.uniform(-1, 1, 50_000) * 2 ** rng.uniform(-info.nmant, 0, 50_000))
    return np.concatenate([anywhere, *dense, near, -near, [np.nan, np.inf, -np.inf]], dtype=dtype)


def worst_errors(ops, dtype):
    errors = {}
    with np.errstate(all="ignore"):
        x, info = arguments(dtype), np.finfo(dtype)
        for name, exact in EXACT.items():
            got, wanted = (
                run_op(ops, name.lower(), x),
                exact(x.astype(np.longdouble if dtype == "float64" else float)).astype(dtype),
            )
            is_normal = np.isfinite(wanted) & (np.abs(wanted) >= info.tiny)
            is_tiny = np.abs(wanted) < info.tiny
            np.testing.assert_array_equal(got[~is_normal & ~is_tiny], wanted[~is_normal & ~is_tiny], name)
            assert (np.abs(got[is_tiny]) <= 1.001 * info.tiny).all(), name
            ulps = np.abs(got - wanted)[is_normal] / np.spacing(np.minimum(np.abs(wanted[is_normal]), info.max / 2))
            errors[name] = float(ulps.max()), float(x[is_normal][ulps.argmax()])
    return errors


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("isa", ISAS)
def test_functions_are_within_four_ulp(folder, isa, dtype):
    errors = in_process_with(isa, folder, worst_errors, dtype)
    assert {name: found for name, found in errors.items() if not found[0] <= MOST_ULPS} == {}


def check_exact_points(ops):
    zero, huge = np.zeros(1, np.float32), np.array([-1e30, -20, 20, 1e30], np.float32)
    at_zero = {name: run_op(ops, name, zero)[0] for name in ("exp", "sin", "cos", "tanh", "erf", "sigmoid", "expm1")}
    assert at_zero == {"exp": 1, "sin": 0, "cos": 1, "tanh": 0, "erf": 0, "sigmoid": 0.5, "expm1": 0}
    assert run_op(ops, "log", zero + 1)[0] == 0
    assert run_op(ops, "erf", huge).tolist() == run_op(ops, "tanh", huge).tolist() == [-1, -1, 1, 1]
    assert run_op(ops, "sigmoid", huge)[[0, 3]].tolist() == [0, 1]
    assert run_op(ops, "exp", huge)[[0, 3]].tolist() == [0, np.inf]
    for dtype in (np.float32, np.float64):
        info, zeros = np.finfo(dtype), dtype([0.0, -0.0])
        for name in ("tan", "asin", "atan", "sinh", "asinh", "atanh"):
            assert_same_bits(run_op(ops, name, zeros), zeros)
        for name in ("exp2", "cosh", "erfc"):
            assert_same_bits(run_op(ops, name, zeros), dtype([1, 1]))
        for name in ("log2", "log10", "acos", "acosh"):
            assert_same_bits(run_op(ops, name, dtype([1])), zeros[:1])
        assert run_op(ops, "erfc", dtype([-1e30, -30, 30, 1e30])).tolist() == [2, 2, 0, 0]
        whole = np.arange(info.minexp - info.nmant, info.maxexp)
        assert_same_bits(run_op(ops, "exp2", dtype(whole)), np.ldexp(dtype(1), whole))
        assert_same_bits(run_op(ops, "log2", np.ldexp(dtype(1), whole)), dtype(whole))
        assert run_op(ops, "log10", dtype([10**k for k in range(19)])).tolist() == list(range(19))


@pytest.mark.parametrize("isa", ISAS)
def test_functions_are_exact_where_people_rely_on_it(folder, isa):
    in_process_with(isa, folder, check_exact_points)


def every_pair(values, dtype):
    return [each.ravel() for each in np.meshgrid(*[np.array(values + [-value for value in values], dtype)] * 2)]


SPECIAL = [0.0, 1e-45, 1e-38, 0.1, 0.5, 1, 2, 2.5, 3, 10, 127, 2**24 - 1, 2**24 + 2, 3e38, np.inf, np.nan]


def assert_same_bits(got, wanted):
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(*(np.signbit(each[~np.isnan(wanted)]) for each in (got, wanted)))


def check_power(ops):
    def exact(a, b):
        return np.power(a.astype(np.float64), b).astype(np.float32)

    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        a = np.abs(arguments("float32"))
        # Exponents that spread the results over the whole range, and a little past it.
        b = (rng.uniform(-155, 130, a.size) / np.log2(a)).astype(np.float32)
        for pair in ([a, b], [-a, b.round()], every_pair(SPECIAL, np.float32)):
            got, wanted = run_op(ops, "power", *pair), exact(*pair)
            is_plain = np.isfinite(wanted) & (wanted != 0)
            assert_same_bits(got[~is_plain], wanted[~is_plain])
            np.testing.assert_array_max_ulp(got[is_plain], wanted[is_plain], 1)
    a, b = np.float32([(base, k) for base in range(-300, 300) for k in range(25) if abs(base**k) <= 2**24]).T
    np.testing.assert_array_equal(run_op(ops, "power", a, b), exact(a, b))


@pytest.mark.parametrize("isa", ISAS)
def test_a_power_is_within_one_ulp_and_exact_for_integers(folder, isa):
    in_process_with(isa, folder, check_power)


def check_division(ops):
    rng = np.random.default_rng(0)
    for dtype in ("float32", "float64"):
        with np.errstate(all="ignore"):
            a, b = arguments(dtype), rng.permutation(arguments(dtype))
            # Near a multiple, the division rounds to the wrong side of an integer.
            multiples = b * np.round(rng.uniform(-2, 2, b.size) ** 23).astype(dtype)
            for pair in ([a, b], [multiples, b], every_pair(SPECIAL, dtype)):
                for got, wanted in zip(run_op(ops, "divide", *pair, output_count=2), np.divmod(*pair), strict=True):
                    assert_same_bits(got, wanted)


@pytest.mark.parametrize("isa", ISAS)
def test_float_floor_division_and_modulo_match_numpy_exactly(folder, isa):
    in_process_with(isa, folder, check_division)


def check_long_sums(ops):
    rng = np.random.default_rng(0)
    for values in (np.full(10_000_000, 0.1, np.float32), rng.random(10_000_000, np.float32)):
        for shape in [(1, -1), (-1, 1), (-1, 2), (-1, 40), (2500, 4000)]:
            x = values.reshape(shape)
            for got, axis in zip(run_op(ops, "sums", x, output_count=3), (1, 0, None), strict=True):
                np.testing.assert_allclose(got, x.sum(axis, np.float64), rtol=1e-5, atol=0)


@pytest.mark.parametrize("isa", ISAS)
def test_a_sum_of_ten_million_values_stays_accurate(folder, isa):
    in_process_with(isa, folder, check_long_sums)
