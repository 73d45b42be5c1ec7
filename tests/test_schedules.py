"""The loop nests that the passes must find together. Their speed is the benchmark's business."""

import pytest
from compiling import outline, small, versions_of
from support import SPECS

from opgen.analysis import analyse
from opgen.emit.cpp.math_kernel import math_kernel_source
from opgen.loops.algebra import ZERO, is_call
from opgen.loops.cpu_values import FromTile
from opgen.loops.statements import Borrow, Declare, Let, PrefetchRow, Remember, Threads, ToTile, descend, nests
from opgen.loops.values import Gather
from opgen.targets.cpu import CPU


def general_body(name):
    [program] = analyse(SPECS).matching(name)
    return versions_of(program)[-1].body


def all_of(kind, body):
    return [each for each in descend(body) if isinstance(each, kind)]


def buffers(body):
    return [each.buffer for each in all_of(Declare, body)]


@pytest.mark.parametrize(
    ("name", "loops"),
    [
        ("RmsNorm", "...(<D> <D>)"),
        ("LayerNorm2d", "N(<H*W>(C C C))"),
        ("BlockQuantize", "...*B(<block_size> <block_size>)"),
        ("PairwiseDistance", "<M>(D N group(D))"),
        ("EmbeddingBag", "B(<K> <D>(K))"),
    ],
)
def test_the_catalogue_is_fused_and_vectorised_along_memory(name, loops):
    assert outline(general_body(name)) == loops


def test_a_scan_stores_nothing_for_each_step():
    body = general_body("SelectiveScan")
    assert "S L(S) S" in outline(body) and "<C>" in outline(body)
    assert buffers(body) and all("L" not in buffer.axes for buffer in buffers(body))


def test_a_softmax_computes_each_exp_once():
    body = general_body("CausalSoftmax")
    assert sum(is_call(each.value, "exp") for each in all_of(Let, body)) == 1
    assert [buffer.axes for buffer in buffers(body)] == [("K",)]


def test_indices_and_weights_are_computed_outside_the_vector_loop():
    [channels] = [nest[-1] for nest in nests(general_body("DeformableAttention")) if nest[-1].axis == "D"]
    values = [each.value for each in all_of(Let, channels.body)]
    assert channels.vectors and any(isinstance(value, Gather) for value in values)
    assert not any(is_call(value, "floor", "where") for value in values)


def test_a_transpose_is_tiled():
    body = versions_of(small("x: N, M", "M, N", "y = x"))[-1].body
    assert outline(body) == "<N>(M)"
    assert [loop.axis for threads in all_of(Threads, body) for loop in threads.loops] == ["N", "M"]


@pytest.mark.parametrize(
    ("inputs", "output", "compute", "spelt"),
    [
        ("x: L; w: K", "L", "y = sum(take(x, L=index(L) + index(K) - 1, fill=0) * w, K)", "run_at("),
        ("x: H*2", "H*2", "a, b = unstack(x, 2); y = stack(b, a)", "store_pair("),
        ("x: N", "", "y = sum(x, N)", "reduce_in_parallel("),
        ("x: N, D", "N, D", "y = cumsum(x, D)", "x_tile.fill("),
        ("x: B, N, D; t: N, D; s: N", "B, N, D", "y = x * s + t", "/* reused */ D"),
        ("x: C, P", "C, P", "y = x - mean(x, C)", "prefetch_panel("),
    ],
)
def test_kernels_use_the_fast_form_of_an_access(inputs, output, compute, spelt):
    assert spelt in math_kernel_source(small(inputs, output, compute), CPU)


def test_a_coming_row_is_asked_for_in_a_pass_that_is_not_its_first():
    _, *passes = (nest[-1] for nest in nests(general_body("RmsNorm")))
    hints = [[(each.place.name, each.ahead is not ZERO) for each in all_of(PrefetchRow, loop.body)] for loop in passes]
    assert hints == [[("y", False)], [("x", True)]]


def test_sixteen_bit_rows_are_converted_once():
    [threads] = general_body("RmsNorm")
    rows = [
        [each.row.tensor for each in body if isinstance(each, Remember)]
        for body in (threads.body, threads.body[-1].body)
    ]
    assert rows == [["weight", "bias"], ["x"]]


def test_a_kept_row_lives_in_the_output_that_gets_it():
    assert [each.place.name for each in all_of(Borrow, general_body("AddLayerNorm"))] == ["total"]


def test_short_rows_are_transposed_once_and_reduced_side_by_side():
    short, _ = versions_of(small("x: N, D", "N, D", "e = exp(x - max(x, D)); y = e / sum(e, D)"))
    assert outline(short.body) == "<N>(D D D)"
    reads = [each.value.place.name for each in all_of(Let, short.body) if isinstance(each.value, FromTile)]
    assert (reads, [each.place.name for each in all_of(ToTile, short.body)]) == (["x"], ["y"])
