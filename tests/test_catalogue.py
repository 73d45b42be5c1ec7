"""The shipped ops against oracles that do not come from their specs."""

import numpy as np
import onnxruntime
import pytest
from isas import cpu_has, in_process_with
from onnx import helper
from support import ISAS, ROOT, SPECS, declared, opgen_command, run_op

from opgen.analysis import analyse
from opgen.toolchain.cache import cached_package
from opgen.verify.cases import Cases
from opgen.verify.compare import Judge
from opgen.verify.oracle import Oracle
from opgen.verify.subject import Subject

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def built_in(op_type, arrays, domain="", outputs=("y",), opset=23, **attributes):
    feed = {f"in{position}": array for position, array in enumerate(arrays)}
    node = helper.make_node(op_type, list(feed), outputs, domain=domain, **attributes)
    results = [declared(name, np.float32) for name in outputs if name]
    graph = helper.make_graph(
        [node], "oracle", [declared(name, each.dtype, each.shape) for name, each in feed.items()], results
    )
    imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)


def by_torch(function, *arrays):
    import torch
    from torch_cases import as_tuple

    tensors = [torch.tensor(each).double() if each.dtype.kind == "f" else torch.tensor(each) for each in arrays]
    return [each.numpy() for each in as_tuple(function(*tensors))]


@pytest.fixture(scope="module")
def expectations():
    """(function, inputs, attributes, outputs), at sizes that threads share and that no vector width divides."""
    import cases
    import torch
    import torch.nn.functional as F

    def softmax_gradient(upstream, logits):
        softmax = logits.requires_grad_().flatten(1).softmax(1).view_as(logits)
        return torch.autograd.grad(softmax, logits, upstream)[0]

    torch.manual_seed(0)
    x, row, other = normal(3, 101, 771), normal(771), normal(771)
    skip, image, channels = normal(*x.shape), normal(2, 30, 53, 59), [normal(30), normal(30)]
    heads, cos, sin = normal(1, 7, 201, 74), normal(201, 37), normal(201, 37)
    wide, scores, a, b = normal(101, 2 * 771), normal(5, 203, 203), normal(131, 67), normal(259, 67)
    softmax = torch.tensor(x).flatten(1).softmax(1).view(x.shape).numpy()
    table, ids, weights = normal(1000, 131), RNG.integers(0, 1000, (203, 19)), normal(203, 19)
    boxes = [cases.boxes(count).numpy() for count in (301, 517)]
    deformable, scan = ([each.numpy() for each in make(1)] for make in (cases.deformable_inputs, cases.scan_inputs))
    skip_norm = built_in(
        "SkipLayerNormalization", [x, skip, row, other], "com.microsoft", ["y", "", "", "sum"], epsilon=1e-5
    )
    return [
        ("pie", [x], {}, [np.full(x.shape, 3.145)]),
        ("gelu", [x], {}, built_in("Gelu", [x])),
        ("gelu", [x, row], {"approximate": "tanh"}, built_in("FastGelu", [x, row], "com.microsoft")),
        ("swi_glu", [wide], {}, by_torch(cases.swi_glu, wide)),
        ("rms_norm", [x, row], {}, built_in("RMSNormalization", [x, row], epsilon=1e-6)),
        ("add_layer_norm", [x, skip, row, other], {}, skip_norm),
        ("layer_norm2d", [image, *channels], {}, by_torch(cases.layer_norm2d, image, *channels)),
        (
            "group_norm_silu",
            [image, *channels],
            {"groups": 5},
            by_torch(lambda x, *rest: F.silu(F.group_norm(x, 5, *rest)), image, *channels),
        ),
        ("causal_softmax", [scores], {"scale": 0.125}, by_torch(cases.causal_softmax, scores)),
        ("softmax_grad", [skip * 1e4, softmax], {}, by_torch(softmax_gradient, skip * 1e4, x)),
        ("rotary", [heads, cos, sin], {}, built_in("RotaryEmbedding", [heads, cos[None], sin[None]])),
        ("snake", [x, abs(row[:101]) + 0.1], {}, by_torch(cases.snake, x, abs(row[:101]) + 0.1)),
        ("pairwise_distance", [a, b], {"p": 1}, by_torch(lambda a, b: torch.cdist(a, b, 1), a, b)),
        ("pairwise_distance", [a, b], {}, by_torch(torch.cdist, a, b)),
        ("box_iou", boxes, {}, by_torch(cases.box_iou, *boxes)),
        (
            "embedding_bag",
            [table, ids],
            {"mode": "mean"},
            by_torch(lambda table, ids: F.embedding_bag(ids, table), table, ids),
        ),
        (
            "embedding_bag",
            [table, ids, weights],
            {},
            by_torch(
                lambda table, ids, each: F.embedding_bag(ids, table, mode="sum", per_sample_weights=each),
                table,
                ids,
                weights,
            ),
        ),
        ("deformable_attention", deformable, {}, by_torch(cases.deformable_attention, *deformable)),
        ("selective_scan", scan, {}, by_torch(cases.selective_scan, *scan)),
        *with_loops_and_scatters(),
        *of_language_models(),
    ]


def of_language_models():
    import torch
    import torch.nn.functional as F

    def attention(q, k, v, mask):
        is_seen = torch.ones(mask.shape[2:], dtype=bool).tril(k.shape[2] - q.shape[2])
        return F.scaled_dot_product_attention(q, k, v, mask.where(is_seen, -torch.inf), enable_gqa=True)

    def loss(logits, target):
        return F.cross_entropy(logits, target, reduction="none")

    x, residual, weight = normal(3, 101, 771), normal(3, 101, 771), normal(771)
    q, k, v, mask = normal(1, 6, 131, 37), normal(1, 2, 700, 37), normal(1, 2, 700, 19), normal(1, 1, 131, 700)
    in_use = [q, k[:, :, :517], v[:, :, :517], mask[..., :517]]
    heads, cos, sin = normal(2, 7, 201, 74), normal(2, 201, 37), normal(2, 201, 37)
    rows, layer, target = normal(203, 67), normal(1001, 67) / 8, RNG.integers(0, 1001, 203)
    target[::7] = -100
    return [
        ("grouped_attention", [q, k, v, mask], {"causal": True}, by_torch(attention, q, k, v, mask)),
        ("grouped_attention", [q, k, v, mask, np.array([517])], {"causal": True}, by_torch(attention, *in_use)),
        (
            "add_rms_norm",
            [x, residual, weight],
            {},
            [*built_in("RMSNormalization", [x + residual, weight], epsilon=1e-6), x + residual],
        ),
        ("silu_mul", [x, residual], {}, by_torch(lambda gate, up: F.silu(gate) * up, x, residual)),
        (
            "batched_rotary",
            [heads, np.tile(cos, 2), np.tile(sin, 2)],
            {},
            built_in("RotaryEmbedding", [heads, cos, sin]),
        ),
        (
            "batched_rotary",
            [heads, cos.repeat(2, -1), sin.repeat(2, -1)],
            {"interleaved": True},
            built_in("RotaryEmbedding", [heads, cos, sin], interleaved=1),
        ),
        ("cross_entropy", [rows @ layer.T, target], {}, by_torch(loss, rows @ layer.T, target)),
        ("linear_cross_entropy", [rows, layer, target], {}, by_torch(loss, rows @ layer.T, target)),
    ]


def with_loops_and_scatters():
    import recurrences
    import torch.nn.functional as F

    def causal_conv1d(x, weight, bias):
        return F.silu(F.conv1d(F.pad(x, (3, 0)), weight[:, None], bias, groups=len(bias)))

    logits = RNG.permuted(np.tile(np.arange(67, dtype=np.float32) / 16, (1001, 1)), axis=1)
    graph = [normal(301, 67), *RNG.integers(0, 301, (2, 5003)), normal(5003)]
    steps, scores = (2, 128, 3), normal(3, 67, 67)
    delta = [normal(*steps, 21) / 4, normal(*steps, 21) / 8, normal(*steps, 37), -abs(normal(*steps)) / 4]
    delta += [RNG.random(steps, np.float32), normal(2, 3, 21, 37)]
    sequence = [normal(2, 67, 203), normal(67, 4), normal(67)]
    maps, images = normal(2, 19, 13, 17), RNG.integers(0, 2, 53)
    # Quarters, so that corners and centres are both exact.
    centres, sizes = RNG.integers(0, 64, (2, 53, 2)).astype(np.float32) / 4
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
    aligned = built_in("RoiAlign", [maps, corners, images], opset=16, output_height=4, output_width=4, sampling_ratio=2)
    upright = np.hstack([centres, sizes, np.zeros((53, 1), np.float32)])
    turned = np.hstack([centres, sizes[:, ::-1], np.full((53, 1), np.pi / 2, np.float32)])
    taps = [normal(2, 6, 13, 17), normal(11, 6, 3, 3) / 8, normal(2, 36, 7, 9), normal(11), normal(2, 18, 7, 9)]
    return [
        ("top_k_routing", [logits], {"k": 8}, by_torch(recurrences.top_k_routing, logits)),
        ("graph_conv", graph, {}, by_torch(recurrences.graph_conv, *graph)),
        ("gated_delta_rule", delta, {}, by_torch(recurrences.gated_delta_rule, *delta)),
        ("sinkhorn", [scores], {}, by_torch(recurrences.sinkhorn, scores)),
        ("causal_conv1d", sequence, {"activation": "silu"}, by_torch(causal_conv1d, *sequence)),
        ("roi_align_rotated", [maps, upright, images], {"height": 4, "width": 4}, aligned),
        ("roi_align_rotated", [maps, turned, images], {"height": 4, "width": 4}, [np.rot90(aligned[0], 1, (2, 3))]),
        (
            "deformable_conv",
            taps,
            {"stride": 2, "pad": 1, "offset_groups": 2},
            built_in("DeformConv", taps, strides=[2, 2], pads=[1] * 4, offset_group=2),
        ),
    ]


def check_expectations(ops, expectations):
    for function, inputs, attributes, wanted in expectations:
        for threads in (1, 2):
            got = run_op(ops, function, *inputs, output_count=len(wanted), threads=threads, **attributes)
            for actual, expected in zip(got if len(wanted) > 1 else [got], wanted, strict=True):
                # A float32 coordinate on an 80-pixel map is itself only good to 1e-5.
                tolerance = 1e-4 if function == "deformable_attention" else 1e-5
                np.testing.assert_allclose(
                    actual, expected, rtol=1e-5, atol=tolerance, err_msg=f"{function} {attributes}"
                )


@pytest.mark.parametrize("isa", ISAS)
def test_ops_agree_with_onnx_runtime_and_torch(expectations, isa):
    in_process_with(isa, cached_package(SPECS).folder, check_expectations, expectations)


def check_non_finite(ops):
    compared = 0
    # These oracles multiply every pixel by its share, so they spread a NaN to samples that never read it.
    bilinear = ("DeformableAttention", "DeformableConv", "RoiAlignRotated")
    for op in analyse(SPECS).project.ops:
        if op.form == "compute" and op.name not in bilinear:
            subject = Subject(op, ops)
            oracle = Oracle(subject)
            for combination in op.combinations:
                for case in Cases(subject, combination, oracle, seed=0).non_finite():
                    has_nan = any(np.isnan(each.astype(float)).any() for each in case.inputs)
                    got, wanted = subject.run(case), oracle(case)
                    if not has_nan:
                        # Whether an infinity turns to NaN depends on how a formula is arranged.
                        got, wanted = (
                            [
                                np.where(np.isfinite(each), each, np.nan).astype(each.dtype)
                                if each.dtype.kind != "i"
                                else each
                                for each in side
                            ]
                            for side in (got, wanted)
                        )
                    difference = Judge(subject, case).difference(got, wanted)
                    assert difference is None, f"{op.name} {case}: {difference}"
                    compared += 1
    return compared


@pytest.mark.parametrize("isa", ISAS)
def test_nan_and_inf_go_where_the_oracles_send_them(isa):
    assert in_process_with(isa, cached_package(SPECS).folder, check_non_finite) > 300


@pytest.mark.slow
def test_opgen_test_passes_every_op_and_dtype():
    # Other tests build the gradients in float32, and `make test-catalogue` does so in every dtype.
    result = opgen_command("test", SPECS, "--no-backward", env={"OPGEN_ISA": ""}, timeout=1500)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"instruction sets: {', '.join(filter(cpu_has, ISAS))}\n" in result.stdout
    assert result.stdout.endswith(f"\n{len(analyse(SPECS).programs)} passed, 0 failed, 0 skipped\n")
    assert "oracle" not in result.stdout


def test_the_committed_tree_is_what_the_specs_give():
    result = opgen_command("generate", "specs/", "--check", cwd=ROOT)
    assert result.returncode == 0, result.stderr
