"""The fast ways to walk memory, at the sizes where each changes course. The data is small integers, so all is exact."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest
from isas import in_process_with
from support import ISAS, single_node_model, write_specs

from opgen.toolchain.cache import cached_package
from opgen.verify.subject import session_options

DTYPES = ["float32", "float64", "float16"]
SPECS = """
    name: Transposed
    types: {T: [float32, float64, float16]}
    inputs: {x: 'T[B, N, D]'}
    outputs: {y: 'T[B, D, N]'}
    compute: y = x
    ---
    name: Running
    types: {T: [float32, float64, float16]}
    inputs: {x: 'T[N, D]'}
    outputs: {y: 'T[N, D]'}
    compute: y = cumsum(x, D)
    ---
    name: Passes
    types: {T: [float32, float64, float16]}
    inputs: {a: 'T[N, D]', b: 'T[N, D]', weight: {type: 'T[D]', default: 2}}
    outputs: {y: 'T[N, D]', total: {type: 'T[N, D]', optional: true}}
    compute: |
      total = a + b
      y = (total - max(total, D)) * weight + a
    ---
    name: Offset
    inputs: {x: 'float32[B, N, D]', table: 'float32[N, D]', scale: 'float32[N]'}
    outputs: {y: 'float32[B, N, D]'}
    compute: y = x * scale + table
"""
WIDTHS = [1, 2, 3, 4, 5, 8, 15, 16, 17, 31, 32, 33, 65]
HEIGHTS = [1, 7, 16, 19, 64, 83]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return cached_package(write_specs(tmp_path_factory.mktemp("access"), "access_ops", SPECS)).folder


def drawn(rng, shape, dtype):
    """An array that ends where memory does, so that a read past it is fatal."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    end = size + -size % mmap.PAGESIZE
    space = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(space.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    array = space[end - size : end].view(dtype).reshape(shape)
    array[...] = rng.integers(-20, 21, shape)
    return array


def assert_gives(ops, function, arrays, *wanted, threads=1):
    model, feed = single_node_model(ops, function, arrays, len(wanted))
    for got, each in zip(ops.session(model, session_options(threads)).run(None, feed), wanted, strict=True):
        np.testing.assert_array_equal(got, each, strict=True, err_msg=f"{function} of {arrays[0].shape}")


def check_tiles(ops):
    rng = np.random.default_rng(0)
    for dtype, height, width in itertools.product(DTYPES, HEIGHTS, WIDTHS):
        x = drawn(rng, (2, height, width), dtype)
        assert_gives(ops, "transposed", [x], x.swapaxes(1, 2))
        assert_gives(ops, "running", [x[1]], x[1].cumsum(1, dtype))


def check_rows(ops):
    rng = np.random.default_rng(0)
    for dtype, shape in itertools.product(
        DTYPES, [*itertools.product(HEIGHTS, WIDTHS), *((3, width) for width in (2047, 2048, 2049, 2100, 20001))]
    ):
        a, b, weight = drawn(rng, shape, dtype), drawn(rng, shape, dtype), drawn(rng, shape[1:], dtype)
        lowered = a + b - (a + b).max(1, keepdims=True)
        assert_gives(ops, "passes", [a, b, weight], lowered * weight + a, a + b)
        assert_gives(ops, "passes", [a, b], lowered * 2 + a)


def check_shares(ops):
    rng = np.random.default_rng(0)
    for shape in [(1, 1, 700_001), (3, 701, 333), (7, 130, 515), (1, 300_007, 2), (50_001, 3, 5)]:
        x = drawn(rng, shape, "float32")
        assert_gives(ops, "transposed", [x], x.swapaxes(1, 2), threads=3)
    # The table is walked in blocks, of a length that depends on its rows and on the size of the whole.
    for shape in [(2, 70, 33), (3, 5, 2100), (7, 130, 515), (5, 2100, 130)]:
        x, table, scale = (drawn(rng, each, "float32") for each in (shape, shape[1:], shape[1:2]))
        assert_gives(ops, "offset", [x, table, scale], x * scale[:, None] + table, threads=3)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("check", [check_tiles, check_rows, check_shares])
def test_every_element_is_reached_and_no_other(folder, isa, check):
    in_process_with(isa, folder, check)
