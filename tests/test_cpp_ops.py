"""The catalogue's C++ ops against their oracles, at sizes that use threads, and on hostile input."""

import runpy

import numpy as np
import pytest
from support import SPECS, run_op

ORACLES = runpy.run_path(str(SPECS / "oracles.py"))
EXTREMES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 3e38, -3e38, 1e-45]


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    ("rows", "length", "each"), [((), 0, (9,)), ((), 1, ()), ((0,), 4, (3,)), ((3, 2), 77, (2001,))]
)
def test_search_sorted_with_ties_and_extremes(ops, rng, side, rows, length, each):
    pool = np.array([*EXTREMES, *range(9)], np.float32)
    sorted_rows, values = np.sort(rng.choice(pool, (*rows, length))), np.asarray(rng.choice(pool, (*rows, *each)))
    found = run_op(ops, "search_sorted", sorted_rows, values, side=side, threads=2)
    np.testing.assert_array_equal(found, ORACLES["search_sorted"](sorted_rows, values, False, side), strict=True)


def test_search_sorted_keeps_int64_exact(ops):
    row = np.array([-(2**63), 2**62, 2**62 + 1, 2**63 - 1])
    assert run_op(ops, "search_sorted", row, row, right=True).tolist() == [1, 2, 3, 4]


def test_search_sorted_stays_inside_an_unsorted_row(ops, rng):
    found = run_op(ops, "search_sorted", rng.choice(EXTREMES, 37), rng.choice(EXTREMES, 500))
    assert found.min() >= 0 and found.max() <= 37


@pytest.mark.parametrize("threshold", [0.0, 0.125, 0.5, 1.0])
@pytest.mark.parametrize("count", [0, 1, 80])
def test_nms_rotated(ops, rng, count, threshold):
    boxes, scores = ORACLES["nms_rotated_inputs"](rng, count)
    boxes[::7, 2], scores[::9], scores[1::9] = 0, np.inf, -np.inf
    found = run_op(ops, "nms_rotated", boxes, scores, iou_threshold=threshold)
    np.testing.assert_array_equal(found, ORACLES["nms_rotated"](boxes, scores, threshold), strict=True)


@pytest.mark.parametrize("size", [1e-200, 1e-30, 1, 1e30, 1e200])
def test_nms_rotated_suppresses_a_copy_at_any_scale(ops, size):
    boxes = np.array([[1, 2, 3, 2, 0.3], [1, 2, 3, 2, 0.3], [9, 9, 3, 2, 0.3]]) * [size, size, size, size, 1]
    assert run_op(ops, "nms_rotated", boxes, np.array([1.0, 2.0, 0.0])).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("box", "score", "message"),
    [
        ([0, 0, 1, 1, 0], np.nan, "score 1 is NaN"),
        ([0, np.inf, 1, 1, 0], 1, "box 1 holds inf"),
        ([0, 0, 1, 1, np.nan], 1, "box 1 holds nan"),
        ([0, 0, -1, 1, 0], 1, "box 1 has the negative size -1 x 1"),
    ],
)
def test_nms_rotated_refuses(ops, box, score, message):
    with pytest.raises(Exception, match=f"NmsRotated: {message}"):
        run_op(ops, "nms_rotated", np.float32([[0, 0, 1, 1, 0], box]), np.float32([1, score]))


@pytest.mark.parametrize(
    ("shape", "samples"), [((0, 5, 3), 2), ((2, 0, 3), 0), ((2, 5, 0), 5), ((1, 40, 2), 40), ((5, 1500, 3), 40)]
)
def test_farthest_point_sampling_with_ties(ops, rng, shape, samples):
    points = rng.integers(-3, 4, shape).astype(np.float32)
    found = run_op(ops, "farthest_point_sampling", points, samples=samples, threads=2)
    np.testing.assert_array_equal(found, ORACLES["farthest_point_sampling"](points, samples), strict=True)


@pytest.mark.parametrize("scale", [1e-30, 3e37])
def test_farthest_point_sampling_where_squares_leave_float32(ops, scale):
    points = np.float32([[[0], [1], [10], [4], [-2]]]) * np.float32(scale)
    assert run_op(ops, "farthest_point_sampling", points, samples=5).tolist() == [[0, 2, 3, 4, 1]]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_farthest_point_sampling_refuses_from_any_thread(ops, value):
    points = np.zeros((8, 3000, 3), np.float32)
    points[7, 5, 1] = value
    with pytest.raises(Exception, match=f"FarthestPointSampling: point 5 of a cloud holds {value}"):
        run_op(ops, "farthest_point_sampling", points, samples=30, threads=2)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("shape", "segments"),
    [((0, 3), 1), ((5, 0), 4), ((9,), 1), ((50, 2, 3), 99), ((9000, 64), 513), ((9000, 64), 2), ((3,), 10**6)],
)
def test_segment_sum_adds_in_the_given_order(ops, rng, index, shape, segments):
    data, ids = rng.normal(size=shape), rng.integers(0, segments, shape[0]).astype(index)
    found = run_op(ops, "segment_sum", data, ids, threads=2)
    np.testing.assert_array_equal(found, ORACLES["segment_sum"](data, ids), strict=True)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (-1, "id -1, at position 1, is not a row number"),
        (-(2**63), "id -9223372036854775808, at position 1"),
        (2**63 - 1, "id 9223372036854775807, at position 1"),
        (2**62, "a size of 4611686018427387905 x 3 is too large"),
        (2**55, r"cannot allocate output 'sums', of shape \[36028797018963969, 3\]"),
    ],
)
def test_segment_sum_refuses(ops, bad, message):
    with pytest.raises(Exception, match=f"SegmentSum: {message}"):
        run_op(ops, "segment_sum", np.ones((2, 3), np.float32), np.array([0, bad]))


@pytest.mark.parametrize("text", [[], "z", ["", "`az{@AZ[", "straße é 日本", "a\0b\0", "x" * 70000]])
def test_string_upper(ops, text):
    text = np.array(text, object)
    np.testing.assert_array_equal(run_op(ops, "string_upper", text), ORACLES["string_upper"](text), strict=True)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_segment_sum_of_sorted_ids_adds_in_the_same_order_as_of_any_others(ops, dtype, threads):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(900), rng.integers(0, 11, 900)).astype(dtype)
    data = rng.standard_normal((len(ids), 67), np.float32)
    expected = np.zeros((ids[-1] + 1, 67), np.float32)
    np.add.at(expected, ids, data)
    np.testing.assert_array_equal(run_op(ops, "segment_sum", data, ids, threads=threads), expected)
