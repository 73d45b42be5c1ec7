"""Each rule of the language that the catalogue does not use, in the kernel and in every other form."""

import itertools

import numpy as np
import pytest
from forms import FORMS, language_runner, same

NAN, INF = np.nan, np.inf
LOWEST, HIGHEST = -(2**63), 2**63 - 1
# Whole vectors and a short one, at any width.
LENGTH = 75


@pytest.fixture(scope="module", params=FORMS)
def run(request):
    return language_runner(request.param)


# The ONNX form reproduces no run-time errors, and the torch form makes every output.
raising = pytest.mark.parametrize("run", ["kernel", "numpy", "torch"], indirect=True)
omitting = pytest.mark.parametrize("run", ["kernel", "numpy"], indirect=True)


def long(values, dtype):
    return np.resize(np.array(values, dtype), LENGTH)


def counting(*shape, dtype=np.int32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def repeats(got, expected, dtype):
    same(got, long(expected, dtype), dtype)


def test_a_kernel_computes_in_float32_unless_a_tensor_is_float64(run):
    big = np.array(2**24, np.float32)
    repeats(run("precision", long([0.5, 4], np.float16), big)[0], [0, 4], np.float32)
    repeats(run("precision", long([0.5, 4], np.float64), big)[0], [0.5, 4], np.float32)


def test_an_output_is_read_as_computed_and_a_cast_gives_it_as_stored(run):
    _, third, as_computed, as_stored = run("precision", long([1], np.float16), np.array(0, np.float32))
    repeats(third, [1365 / 4096], np.float16)
    repeats(as_computed, [1 / 3], np.float32)
    repeats(as_stored, [1365 / 4096], np.float32)


def test_a_cast_to_float64_widens_the_kernel_but_an_attribute_stays_a_float32(run):
    kept, gap = run("widened_by_cast", long([0.25], np.float32))
    repeats(kept, [0.25], np.float32)
    repeats(gap, [float(np.float32(0.1)) - 0.1], np.float32)


def test_bools_and_small_integers_compute_as_int64_and_wrap_when_stored(run):
    twice, square, wrapped, half, count, share = run("promotion", long([1, 0, 0], bool), long([-128, 1, 17], np.int8))
    repeats(twice, [2, 0, 0], np.int64)
    repeats(square, [16384, 1, 289], np.int64)
    repeats(wrapped, [254, 255, 31], np.uint8)
    repeats(half, [-64, 0.5, 8.5], np.float32)
    same(count, 25, np.int64)
    same(share, 1 / 3, np.float32)


def test_casts_truncate_saturate_and_round(run):
    x = long([NAN, INF, -1e30, -1.9, 0.9, -0.0, 127.9, 3e9, 2.0**63], np.float32)
    small, unsigned, wide, truth, short, brain = run("casts", x, long([257, 259, -40000, 2**40], np.int64))
    repeats(small, [0, 127, -128, -1, 0, 0, 127, 127, 127], np.int8)
    repeats(unsigned, [0, 2**32 - 1, 0, 0, 0, 0, 127, 3 * 10**9, 2**32 - 1], np.uint32)
    repeats(wide, [0, HIGHEST, LOWEST, -1, 0, 0, 127, 3 * 10**9, HIGHEST], np.int64)
    repeats(truth, [1, 1, 1, 1, 1, 0, 1, 1, 1], bool)
    repeats(short, [257, 259, -32768, 32767], np.int16)
    repeats(brain, [256, 260, -39936, 2**40], np.float32)


def test_integer_division_rounds_as_in_python(run):
    quotient, rest = run("division", long([7, -7, 7, -7, LOWEST], np.int64), long([2, 2, -2, -2, -1], np.int64))
    repeats(quotient, [3, -4, -4, 3, LOWEST], np.int64)
    repeats(rest, [1, 1, -1, -1, 0], np.int64)


def test_float_division_rounds_as_in_python_and_never_fails(run):
    quotient, rest = run("division", long([7.5, -7.5, 1, 1, -1], np.float32), long([-2, 2, 0.1, 0, INF], np.float32))
    repeats(quotient, [-4, -4, 9, INF, -1], np.float32)
    repeats(rest, [-0.5, 0.5, 1 % float(np.float32(0.1)), NAN, INF], np.float32)


def test_integer_overflow_wraps_at_64_bits(run):
    power, after, size, square = run(
        "overflow", long([3, HIGHEST, LOWEST, -1], np.int64), long([40, 2, 0, 2**31 - 1], np.int32)
    )
    repeats(power, [3**40 - 2**64, 1, 1, -1], np.int64)
    repeats(after, [4, LOWEST, LOWEST + 1, 0], np.int64)
    repeats(size, [3, HIGHEST, LOWEST, 1], np.int64)
    repeats(square, [1600, 4, 0, (2**31 - 1) ** 2], np.int64)


@raising
@pytest.mark.parametrize("place", [0, 40, LENGTH - 1])
def test_a_zero_divisor_or_a_negative_exponent_fails(run, place):
    ones, marked = long([1], np.int64), np.arange(LENGTH) == place
    with pytest.raises(Exception, match="Division: integer division by zero"):
        run("division", ones, ones - marked)
    with pytest.raises(Exception, match="Overflow: .* negative exponent -3"):
        run("overflow", ones, (marked * -3).astype(np.int32))


def test_nan_passes_through_extremes_and_where_discards_it(run):
    x, y = long([0.5, 1.5, 2.5, -2.5, NAN], np.float32), long([0, NAN, 5, -1, 1], np.float32)
    rounded, low, high, clipped, safe, between = run("pointwise", x, y)
    repeats(rounded, [0, 2, 2, -2, NAN], np.float32)
    repeats(low, [0, NAN, 2.5, -2.5, NAN], np.float32)
    repeats(high, [0.5, NAN, 5, -1, NAN], np.float32)
    repeats(clipped, [0.5, NAN, 2, -1, NAN], np.float32)
    repeats(safe, [-1, NAN, 0.5, 2.5, -1], np.float32)
    repeats(between, [1, 1, 1, 0, 0], bool)


def test_a_search_gives_the_first_best_and_nan_is_best(run):
    x = np.zeros((3, LENGTH), np.float32)
    x[0, [13, 33, 74]], x[0, [70, 72]] = 5, -1
    x[1, [3, 21, 36]] = INF, NAN, NAN
    x[2] = -INF
    high, low, first_high, first_low = run("extremes", x)
    same(high, [5, NAN, -INF], np.float32)
    same(low, [-1, NAN, -INF], np.float32)
    same(first_high, [13, 21, 0], np.int64)
    same(first_low, [70, 21, 0], np.int64)


def test_integer_reductions_are_exact_and_wrap(run):
    x = np.ones((3, LENGTH), np.int64)
    x[0, 70], x[1], x[2, :2] = 2**60 + 1, 3, HIGHEST
    total, product, _, some, every = run("totals", x)
    same(total, [2**60 + 75, 225, 71], np.int64)
    same(product, [2**60 + 1, (3**75 - LOWEST) % 2**64 + LOWEST, 1], np.int64)
    same(some, [1, 1, 1], bool)
    same(every, [0, 1, 0], bool)


def test_reductions_of_nothing_give_their_identities(run):
    outputs = run("totals", np.zeros((2, 0), np.int64))
    expected = [(0, np.int64), (1, np.int64), (NAN, np.float32), (False, bool), (True, bool)]
    for got, (value, dtype) in zip(outputs, expected, strict=True):
        same(got, [value] * 2, dtype)


@raising
def test_an_extreme_of_nothing_fails(run):
    with pytest.raises(Exception, match="Extremes: `max` over the empty axis D"):
        run("extremes", np.zeros((2, 0), np.float32))


def test_an_extreme_of_nothing_is_fine_if_the_result_is_empty(run):
    assert [output.shape for output in run("extremes", np.zeros((0, 0), np.float32))] == [(0,)] * 4


@omitting
def test_only_what_a_produced_output_needs_can_fail(run):
    a, b, rows = np.array([6, 7]), np.array([2, 0]), np.zeros(1, np.int64)
    without_rest = [True, False, True]
    same(run("needs", a, b, rows, wanted=without_rest)[0], [[6, 7]], np.int64)
    y, _, size = run("needs", a, b, rows[:0], wanted=without_rest, mode="divide")
    assert (y.shape, size) == ((0, 2), 0)
    for options in [{}, {"mode": "divide", "wanted": without_rest}, {"mode": "where", "wanted": without_rest}]:
        with pytest.raises(Exception, match="Needs: integer division by zero"):
            run("needs", a, b, rows, **options)


@pytest.mark.parametrize("is_given", [True, False])
def test_ellipses_broadcast_wherever_they_stand(run, is_given):
    a, b, c = counting(2, 3, 1), counting(11, 5) % 7, counting(4, 1, 1, 5)
    y, total, best = run("broadcasts", a, b, c if is_given else None)
    full = np.moveaxis(a, 0, -1)[..., None, :] * b[..., None] + (c[..., None] if is_given else 2)
    same(y, np.moveaxis(full, -2, 0), np.int64)
    same(total, [c.sum((0, 1, 2)) * 33 if is_given else [66] * 5], np.int64)
    same(best, full.sum((-1, -2)).argmax(), np.int64)


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_an_attribute_marks_an_axis_between_groups(run, axis):
    x, at = counting(2, 3, 9), axis % 3
    before, after = x.shape[:at], x.shape[at + 1 :]
    y, place = run("marked", x, counting(*after), axis=axis)
    same(y, np.moveaxis((x * counting(*after)).sum(at), range(at), range(2 - at, 2)), np.int64)
    same(place, counting(*before) * np.prod(after), np.int64)


@pytest.mark.parametrize(("axis", "shape"), [(0, (1, 24)), (2, (6, 4)), (3, (24, 1)), (-2, (2, 12))])
def test_a_group_is_one_axis_and_may_start_at_the_rank(run, axis, shape):
    expected = counting(*shape) @ np.arange(shape[1])
    same(run("flatten", counting(2, 3, 4), axis=axis)[0], expected.reshape((2, 3, 4)[:axis]), np.int64)


def test_products_split_row_major_and_fixed_axes_stack(run):
    x = counting(6, 22)
    split = x.reshape(2, 3, 11, 2)
    shuffled, swapped, three = run("products", x, groups=2)
    same(shuffled, split.transpose(1, 0, 3, 2).reshape(6, 22), np.int32)
    same(swapped, x.reshape(6, 11, 2)[..., ::-1], np.int32)
    same(three, [split.sum((0, 1, 3)), np.arange(11) * 2, [9] * 11], np.int64)


@pytest.mark.parametrize(("pads", "stride"), [([0, 0], 1), ([2, 1], 1), ([1, 4], 3)])
def test_dims_size_an_output(run, pads, stride):
    x, w = counting(LENGTH, dtype=np.float32), np.array([1, -2, 4], np.float32)
    same(run("convolution", x, w, pads=pads, stride=stride)[0], np.correlate(np.pad(x, pads), w)[::stride], np.float32)


def test_a_second_axis_of_one_size_transposes_and_lines_up_in_a_take(run):
    transposed, diagonal = run("square", x := counting(19, 19))
    same(transposed, x.T, np.int32)
    same(diagonal, x.diagonal(), np.int32)


@raising
@pytest.mark.parametrize(
    ("function", "shapes", "attributes", "message"),
    [
        ("convolution", [(9,), (6,)], {}, "requires K <= 5 and not stride > H.*K = 6"),
        ("convolution", [(1,), (4,)], {}, "OH.*at least 0.*-2"),
        ("square", [(2, 3)], {}, "M = 2.*but is 3"),
        ("products", [(5, 2)], {"groups": 2}, r"divisible by 2 to split as groups\*C"),
        ("flatten", [(2, 3)], {"axis": 3}, "'axis' must be from -2 to 2"),
        ("marked", [(2, 3), ()], {"axis": 2}, "'axis' must be from -2 to 1"),
        ("marked", [(2, 3), (4,)], {"axis": 0}, r"\*B must equal \[3\]"),
        ("broadcasts", [(1, 2), (3, 1)], {}, r"must broadcast with \[2\]"),
    ],
)
def test_sizes_that_break_a_rule_are_refused(run, function, shapes, attributes, message):
    dtype = np.float32 if function == "convolution" else np.int32
    with pytest.raises(Exception, match=message):
        run(function, *(np.ones(shape, dtype) for shape in shapes), **attributes)


def test_more_choices_than_get_their_own_loops(run):
    for *bits, wide in itertools.product([0, 1], repeat=5):
        # Zero is a divisor only in the cases that do not divide.
        x = long([5, 7, -4] if bits[3] else [0, 1, -1], np.int32)
        expected = ((x if bits[0] else -x) + bits[1]) * (3 if bits[2] else 1)
        picked, count = run("choices", x, np.ones(5, np.float32), bits=bits, wide=bool(wide))
        same(picked, 60 // expected if bits[3] else expected, np.int64)
        same(count, 2.5 if wide else 7.5, np.float32)


def test_names_may_be_keywords_functions_macros_or_the_runtimes_own(run):
    inputs = [np.array(each, np.float32) for each in ([9, 9], [1, 2], [3, -1, 2], 100)]
    std, total, t1 = run("names", *inputs, **{"class": 3})
    same(std, [12.5, 48.5], np.float32)
    same(total, 161, np.float32)
    same(t1, [2, 3, 4], np.int64)


HOSTILE = [-1, 3, 2**31, 2**32 + 1, 2**62, HIGHEST, LOWEST, LOWEST + 1]


def test_an_index_outside_its_own_axis_reads_the_fill(run):
    i, j = long([2, *HOSTILE, *[1] * 8], np.int64), long([1, *[1] * 8, *HOSTILE], np.int64)
    expected = np.where(i == 2, 7, -1 - np.arange(LENGTH))
    same(run("take", counting(3, 3, dtype=np.float32), i, j, strict=False)[0], expected, np.float32)
    same(run("take", np.zeros((3, 0), np.float32), i, j, strict=False)[0], -1 - np.arange(LENGTH), np.float32)


@raising
@pytest.mark.parametrize("index", HOSTILE)
def test_an_index_outside_its_axis_fails_without_a_fill(run, index):
    i, j = long([1], np.int64), long([2], np.int64)
    j[-1] = index
    with pytest.raises(Exception, match=f"Take: index {index} is outside axis W, of size 3"):
        run("take", counting(2, 3, dtype=np.float32), i, j, strict=True)


def test_no_index_is_outside_an_empty_tensor_if_there_are_none(run):
    none = np.zeros(0, np.int64)
    same(run("take", np.zeros((0, 0), np.float32), none, none, strict=True)[0], [], np.float32)


@pytest.mark.parametrize("shift", [0, 1, -9, LENGTH, HIGHEST, HIGHEST - 3, LOWEST])
def test_computed_indices_never_read_outside(run, shift):
    x, at = counting(LENGTH, dtype=np.float32) + 1, long([NAN, 1e30, -INF, -0.5, 2.9, -1, LENGTH], np.float32)
    y, shifted, running = run("take_computed", x, at, shift=shift)
    repeats(y, [1, -1, -1, 1, 3, -1, -1], np.float32)
    same(shifted, [place + shift + 1 if 0 <= place + shift < LENGTH else -1 for place in range(LENGTH)], np.float32)
    repeats(running, [1, -1, -1, 1, 6, -1, -1], np.float32)


def test_a_scan_starts_from_its_initial_value(run):
    a, b = np.array([2, 0.5, -1], np.float32), np.array([[1, 0], [-1, 2], [4, 4]], np.float32)
    h, final, positives, powers = run("scan", a, b, np.array([1, -2], np.float32))
    same(h, [[3, -4], [0.5, 0], [3.5, 4]], np.float32)
    same(final, [3.5, 4], np.float32)
    same(positives, [[1, 0], [1, 1], [2, 2]], np.int64)
    same(powers, [4, 16, 64], np.int64)
    same(run("scan", a, b)[1], [4.5, 2], np.float32)


def test_a_scan_of_no_steps_leaves_the_state(run):
    state = long([1, 2], np.float32)
    h, final, _, powers = run("scan", np.zeros(0, np.float32), np.zeros((0, LENGTH), np.float32), state)
    same(final, state, np.float32)
    assert (h.shape, powers.shape) == ((0, LENGTH), (0,))
