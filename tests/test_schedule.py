"""The loop nests that the general rules must find. Their speed is the benchmark's business."""

import pytest
from support import SPECS, write_specs

from opgen.analysis import analyse
from opgen.emit.cpp.math_kernel import math_kernel_source
from opgen.schedule.ir import Declare, Let, Loop, Prefetch, Store, descend, place_of
from opgen.schedule.threads import shared_loops
from opgen.schedule.versions import schedule


def general_body(specs, name=None):
    [program] = analyse(specs).matching(name)
    return schedule(program.op, program.typings[0])[-1].body


def outline(statements):
    """The loops, with a vector loop's axis in angle brackets."""
    loops = [each for each in statements if isinstance(each, Loop)]
    names = [f"<{loop.axis}>" if loop.vectors else loop.axis for loop in loops]
    return " ".join(
        name + (f"({inner})" if (inner := outline(loop.body)) else "") for name, loop in zip(names, loops, strict=True)
    )


def buffers(body):
    return [each.buffer for each in descend(body) if isinstance(each, Declare)]


def spec(tmp_path, inputs, output, compute):
    text = f"name: Op\ninputs: {inputs}\noutputs: {{y: '{output}'}}\ncompute: |\n  " + compute.replace("; ", "\n  ")
    return write_specs(tmp_path, "scheduled", text)


@pytest.mark.parametrize(
    ("name", "loops"),
    [
        ("RmsNorm", "...(<D> <D>)"),
        ("LayerNorm2d", "N(<H*W>(C C C))"),
        ("BlockQuantize", "...*B(<block_size> <block_size>)"),
        ("PairwiseDistance", "<M>(D N/4(D))"),
        ("EmbeddingBag", "B(<K> <D>(K))"),
    ],
)
def test_the_catalogue_is_fused_and_vectorised_along_memory(name, loops):
    assert outline(general_body(SPECS, name)) == loops


def test_a_scan_stores_nothing_for_each_step():
    body = general_body(SPECS, "SelectiveScan")
    assert "<C>(S L(S) S)" in outline(body)
    assert buffers(body) and all("L" not in buffer.axes for buffer in buffers(body))


def test_a_softmax_computes_each_exp_once():
    body = general_body(SPECS, "CausalSoftmax")
    assert sum(isinstance(each, Let) and each.value.is_call("exp") for each in descend(body)) == 1
    assert [buffer.axes for buffer in buffers(body)] == [("K",)]


def test_indices_and_weights_are_computed_outside_the_vector_loop():
    [channels] = [
        each for each in descend(general_body(SPECS, "DeformableAttention")) if getattr(each, "axis", "") == "D"
    ]
    assert channels.vectors
    assert {each.value.op for each in descend(channels.body) if isinstance(each, Let)} <= {
        "gather",
        "pointwise",
        "fused",
    }
    assert not any(isinstance(each, Let) and each.value.is_call("floor", "where") for each in descend(channels.body))


def test_attention_keeps_a_few_rows_of_scores_and_never_the_matrix(tmp_path):
    inputs = "{q: 'float32[B, N, D]', k: 'float32[B, M, D]', v: 'float32[B, M, E]'}"
    compute = "s = sum(q * k, D); e = exp(s - max(s, M)); y = sum(e * v, M) / sum(e, M)"
    body = general_body(spec(tmp_path, inputs, "float32[B, N, E]", compute))
    assert {buffer.layout for buffer in buffers(body)} == {("M",), ("D", "M")}


def test_a_matrix_times_a_vector_is_neither_packed_nor_tiled(tmp_path):
    specs = spec(tmp_path, "{a: 'float32[N, K]', b: 'float32[K, M]'}", "float32[N, M]", "y = sum(a * b, K)")
    [program] = analyse(specs).programs
    few_rows, _, tiled = schedule(program.op, program.typings[0])
    assert (outline(few_rows.body), outline(tiled.body)) == ("<M>(N(K))", "<M>(N/4(K))")


def test_a_transpose_is_tiled(tmp_path):
    body = general_body(spec(tmp_path, "{x: 'float32[N, M]'}", "float32[M, N]", "y = x"))
    assert outline(body) == "<N>(M)"
    assert [loop.axis for loop in shared_loops(body[-1])] == ["N", "M"]


@pytest.mark.parametrize(
    ("inputs", "output", "compute", "spelt"),
    [
        (
            "{x: 'float32[L]', w: 'float32[K]'}",
            "float32[L]",
            "y = sum(take(x, L=index(L) + index(K) - 1, fill=0) * w, K)",
            "window(",
        ),
        ("{x: 'float32[H*2]'}", "float32[H*2]", "a, b = unstack(x, 2); y = stack(b, a)", "store_pair("),
        ("{x: 'float32[N]'}", "float32[]", "y = sum(x, N)", "reduce_in_parallel("),
        ("{x: 'float32[N, D]'}", "float32[N, D]", "y = cumsum(x, D)", "x_tile.fill("),
        (
            "{x: 'float32[B, N, D]', t: 'float32[N, D]', s: 'float32[N]'}",
            "float32[B, N, D]",
            "y = x * s + t",
            "/* reused */ 1 * D",
        ),
        ("{x: 'float32[C, P]'}", "float32[C, P]", "y = x - mean(x, C)", "prefetch_panel("),
    ],
)
def test_kernels_use_the_fast_form_of_an_access(tmp_path, inputs, output, compute, spelt):
    [program] = analyse(spec(tmp_path, inputs, output, compute)).programs
    assert spelt in math_kernel_source(program)


def general_loops(name):
    return [each for each in descend(general_body(SPECS, name)) if isinstance(each, Loop)]


def test_a_coming_row_is_asked_for_in_a_pass_that_is_not_its_first():
    _, squares, scaling = general_loops("RmsNorm")
    hints = [
        [(each.tensor, bool(each.ahead)) for each in loop.body if isinstance(each, Prefetch)]
        for loop in (squares, scaling)
    ]
    assert hints == [[("y", False)], [("x", True)]]


def test_sixteen_bit_rows_are_converted_once():
    rereads = [[load.data.tensor for load in loop.rereads] for loop in general_loops("RmsNorm")]
    assert rereads == [["weight", "bias"], ["x"], []]


def test_a_kept_row_lives_in_the_output_that_gets_it():
    stores = [each for each in descend(general_body(SPECS, "AddLayerNorm")) if isinstance(each, Store)]
    assert [store.tensor for store in stores if store.home_of] == ["total"]


def test_short_rows_are_transposed_once_and_reduced_side_by_side(tmp_path):
    specs = spec(tmp_path, "{x: 'float32[N, D]'}", "float32[N, D]", "e = exp(x - max(x, D)); y = e / sum(e, D)")
    [program] = analyse(specs).programs
    short, _ = schedule(program.op, program.typings[0])
    assert outline(short.body) == "<N>(D D D)"
    passes = [each for each in descend(short.body) if isinstance(each, Loop) and not each.vectors]
    assert [[place_of(access)[0] for access in loop.tiled] for loop in passes] == [["x"], [], ["y"]]
