"""What `opgen fuse` finds and writes, before it compiles anything."""

from collections import Counter

import architectures
import onnxruntime
import pytest
import transformers
import yaml
from fusing.examples import layers, parsed, planned, saved
from support import SPECS, write_specs

from opgen.models.runtime_schemas import op_names

SHAPE = "batch=2,length=5"
ROWS = "g (float[n, 6] x, float[6] w) => (float[n, 6] y)"
SCALED = """
name: Scaled
inputs: {x: "float32[..., D]", w: "float32[D]"}
attributes: {temperature: {type: float, default: 1, min: 0}}
require: [D > 2]
outputs: {y: "float32[..., D]"}
compute: y = w * softmax(x / temperature, D) + 0.5
"""


def specs_of(model, shape=SHAPE):
    fusions, project, _ = planned(model, shape)
    return [yaml.safe_load(project.written[op]) for op in dict.fromkeys(each.op for each in fusions)]


def test_more_layers_need_no_more_ops():
    few, many = specs_of(layers(2)), specs_of(layers(20))
    assert few == many
    assert [each["compute"] for each in few] == ["y = x * (x2 * rsqrt(mean(x2 * x2, A) + 1e-06))\n", "y = silu(x)\n"]
    assert op_names().isdisjoint(each["name"] for each in few)


@pytest.mark.parametrize(("opset", "unsqueeze"), [(11, "Unsqueeze <axes = [0]> (n)"), (13, "Unsqueeze(n, zeros)")])
def test_shape_arithmetic_is_followed_in_each_opset(opset, unsqueeze):
    numbers = "<int64 zero = {0}, int64[1] zeros = {0}, int64[2] rest = {2, -1}>"
    nodes = f"s = Shape(x) n = Gather(s, zero) u = {unsqueeze} t = Concat <axis = 0> (u, rest) r = Reshape(x, t)"
    [spec] = specs_of(parsed(f"g (float[n, 6] x) => (float[] y) {numbers} {{ {nodes} y = Tanh(r) }}", opset), "n=3")
    assert (spec["inputs"], spec["outputs"]) == ({"x": "float32[A, B*C]"}, {"y": "float32[A, B, C]"})


def test_a_constant_that_differs_between_layers_is_an_attribute():
    fusions, _, _ = planned(layers(3, epsilons=(0.25, 0.5, 0.75)), SHAPE)
    assert len({each.op for each in fusions}) == 2
    assert [each.attributes for each in fusions[::2]] == [{"number": 0.25}, {"number": 0.5}, {"number": 0.75}]


@pytest.mark.parametrize(
    ("nodes", "compute"),
    [
        ("m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)", "softmax(x, B)"),
        ("a = Div(x, root) e = Erf(a) b = Add(e, one) c = Mul(x, b) y = Mul(c, half)", "gelu(x)"),
        ("a = Neg(x) e = Exp(a) b = Add(one, e) y = Div(x, b)", "silu(x)"),
    ],
)
def test_library_functions_stand_for_their_spellings(nodes, compute):
    numbers = "<int64[1] last = {-1}, float root = {1.4142135}, float one = {1}, float half = {0.5}>"
    [spec] = specs_of(parsed(f"{ROWS} {numbers} {{ {nodes} }}"), "n=3")
    assert spec["compute"] == f"y = {compute}\n"


@pytest.mark.parametrize(
    ("axis", "number", "miss"),
    [(-1, 0.5, None), (-1, 0.75, "the number 0.5000000 where the model has the number 0.75"), (0, 0.5, "other axes")],
)
def test_a_users_op_matches_only_its_own_math(tmp_path, axis, number, miss):
    nodes = f"a = Mul(four, x) p = Softmax <axis = {axis}> (a) b = Mul(p, w) y = Add(number, b)"
    model = parsed(f"{ROWS} <float four = {{4}}, float number = {{{number}}}> {{ {nodes} }}")
    fusions, _, outcome = planned(model, "n=6", write_specs(tmp_path, "scaled", SCALED))
    if miss:
        assert not fusions
        assert (outcome.misses["Scaled"].node.label, miss in outcome.misses["Scaled"].difference) == ("y", True)
    else:
        assert [(each.inputs, each.attributes) for each in fusions] == [(["x", "w"], {"temperature": 0.25})]
        assert fusions[0].assumptions == ["its sizes meet D > 2"]


def test_the_catalogues_gelu_matches_the_usual_tanh_form():
    numbers = "<float three = {3}, float k = {0.044715}, float c = {0.7978846}, float one = {1}, float half = {0.5}>"
    nodes = "h = Add(x, w) p = Pow(h, three) a = Mul(p, k) b = Add(h, a) u = Mul(c, b) t = Tanh(u) s = Add(t, one)"
    [fusion], _, _ = planned(parsed(f"{ROWS} {numbers} {{ {nodes} m = Mul(half, h) y = Mul(m, s) }}"), "n=3", SPECS)
    assert (fusion.op, fusion.inputs, fusion.attributes) == ("Gelu", ["x", "w"], {"approximate": "tanh"})


def test_an_op_without_the_models_guard_against_nan_does_not_match(tmp_path):
    nodes = "p = Softmax(x) bad = IsNaN(p) q = Where(bad, zero, p) b = Mul(q, w) y = Add(half, b)"
    model = parsed(f"{ROWS} <float zero = {{0}}, float half = {{0.5}}> {{ {nodes} }}")
    assert planned(model, "n=3", write_specs(tmp_path, "scaled", SCALED))[0] == []


@pytest.fixture(scope="module", params=[False, True], ids=["script", "dynamo"])
def llama(request, tmp_path_factory):
    sizes = {"hidden_size": 48, "intermediate_size": 80, "num_attention_heads": 6, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=101, num_hidden_layers=2, **sizes))
    architectures.export(
        *architectures.decoder(model), path := tmp_path_factory.mktemp("llama") / "m.onnx", request.param
    )
    return path


def test_the_catalogue_is_found_in_a_llama(llama):
    fusions, _, _ = planned(llama, "batch=1,length=4,past=3,total=7", SPECS)
    assert Counter(each.op for each in fusions) == {"RmsNorm": 1, "AddRmsNorm": 4, "SiluMul": 2, "GroupedAttention": 2}
    # Keys and values are read before they are repeated for each head.
    assert all([node.op for node in it.nodes].count("Expand") == 2 for it in fusions if it.op == "GroupedAttention")


def test_a_model_that_the_runtime_has_optimised_is_lifted(tmp_path):
    numbers = "<float root = {1.4142135}, float one = {1}, float half = {0.5}>"
    nodes = "h = Add(x, w) a = Div(h, root) e = Erf(a) b = Add(e, one) c = Mul(h, b) g = Mul(c, half) y = Tanh(g)"
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(saved(parsed(f"{ROWS} {numbers} {{ {nodes} }}"), tmp_path / "model.onnx"), options)
    [spec] = specs_of(tmp_path / "optimised.onnx", "n=3")
    assert "Gelu" in spec["doc"]
    assert spec["compute"] == "y = tanh(gelu(x + w))\n"
