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
