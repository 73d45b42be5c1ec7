"""Programs that a form once got wrong. Their specs are in language/regressions.yaml."""

import numpy as np
import pytest
from forms import FORMS, language_runner, same


@pytest.fixture(scope="module", params=FORMS)
def run(request):
    return language_runner(request.param)


def test_a_reduction_that_two_loops_read_is_stored_once(run):
    x = np.array([[1, 2], [3, 4], [0, -1]], np.int32)
    same(run("stored_reduction", x)[0], [62, 66, 58], np.int64)


def test_any_and_all_along_the_vector_axis(run):
    x = np.zeros((3, 75), np.float32)
    x[1, 9] = x[2, 74] = 1
    some, every = run("any_along_vectors", x)
    same(some, [0, 1, 1], bool)
    same(every, [1, 0, 0], bool)


def test_an_empty_output_needs_no_extreme_and_repeats_nothing(run):
    y, repeated = run("empty_outputs", np.zeros((2, 0), np.int8), np.array([1, 2, 3], np.int32))
    same(y, np.zeros((2, 0)), np.uint8)
    same(repeated, np.zeros((0, 3)), np.int32)


def test_a_scalar_broadcasts_with_a_scalar(run):
    y, _, _ = run("broadcasts", np.array([2, 3], np.int32), np.array([5], np.int32))
    same(y, [[12, 17]], np.int64)


@pytest.mark.parametrize("rows", [1, 20])
def test_a_product_reads_every_lane_of_a_short_vector_of_int64(run, rows):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-9, 9, (rows, 29)).astype(np.float32), rng.integers(-9, 9, (29, 77))
    for got in run("times_wide_integers", x, w, w.T.copy()):
        same(got, x @ w, np.float32)


def test_a_row_that_is_sorted_is_also_an_output(run):
    x = np.random.default_rng(0).permutation(150).reshape(2, 75).astype(np.float32)
    order, scaled = run("sorted_and_stored", x, np.array(-2, np.float32))
    same(order, np.argsort(-x), np.int64)
    same(scaled, x / -2, np.float32)


def test_a_tiled_loop_may_follow_another_line_of_the_spec(run):
    x = np.random.default_rng(0).standard_normal((40, 2, 6)).astype(np.float32)
    soft, total = run("tiled_after_another_line", x)
    np.testing.assert_allclose(soft, np.logaddexp(0, x), rtol=1e-5)
    np.testing.assert_allclose(total, np.logaddexp(0, np.abs(x + soft)[..., 0].sum(1)), rtol=1e-5)


def test_a_scan_is_whole_before_it_is_read_backwards(run):
    rng = np.random.default_rng(0)
    x, w = rng.integers(-9, 9, (5, 6, 37), np.int32), rng.integers(-9, 9, (5, 6), np.int32)
    back = x.cumsum(0)[::-1]
    y, z = run("reversed_scan_read_twice", x, w)
    same(y, back.sum((0, 1)), np.int64)
    same(z, (back * w[..., None] + back.sum((0, 1))).sum(1), np.int64)


def test_two_sums_of_one_product_keep_their_own_totals(run):
    rng = np.random.default_rng(0)
    w, g, u, v = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(3, 9, 5), (5, 40), *[(3, 9, 40)] * 2])
    same(run("two_merged_sums", w, g, u, v)[0], np.maximum(w @ g, u).sum(0) * np.maximum(w @ g, v).sum(0), np.float32)


@pytest.mark.parametrize("rows", [1, 20])
def test_a_weighted_sum_of_no_keys_is_zero(run, rows):
    q, k, v = (np.ones(shape, np.float32) for shape in ((rows, 2), (0, 2), (0, 3)))
    same(run("attention_of_nothing", q, k, v)[0], np.zeros((rows, 3)), np.float32)
