"""Node builders, schemas, the reference evaluator and portable models."""

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.shape_inference import InferenceError, infer_shapes
from support import SPECS, declared, model_of, python, single_node_model
from torch_cases import dims_of, plain_session

X = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
W = np.arange(4, dtype=np.float32)


def rms_norm(x, epsilon=1e-6):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + epsilon) * W


@pytest.fixture
def schemas(ops):
    ops.register_schemas()
    yield
    ops.unregister_schemas()


@pytest.mark.parametrize(
    ("function", "inputs", "attributes", "message"),
    [
        ("softmax_grad", ["a", "b"], {"axes": -1}, "no attribute 'axes'.*did you mean 'axis'"),
        ("softmax_grad", ["a"], {}, "input 'Y' is required"),
        ("softmax_grad", ["a", "b", "c"], {}, "takes at most 2 inputs"),
        ("softmax_grad", ["a", "b"], {"axis": 1.0}, "'axis' must have type int, but got float"),
        ("group_norm_silu", ["a", "b"], {}, "'groups' .int. is required"),
        ("gelu", ["a"], {"approximate": "fast"}, "'approximate' must be .*, but got 'fast'"),
    ],
)
def test_a_faulty_node_is_refused_when_built(ops, function, inputs, attributes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(ops.nodes, function)(inputs, ["y"], **attributes)


def test_softmax_grad_runs_beside_its_domains_own_ops(ops, schemas):
    nodes = [
        helper.make_node("Softmax", ["x"], ["y"]),
        ops.nodes.softmax_grad(["x", "y"], ["dx"], axis=-1),
        helper.make_node("QuickGelu", ["dx"], ["z"], domain="com.microsoft", alpha=0.0),
    ]
    model = model_of(ops, nodes, [declared("x", "float32", ["b", 4])], [declared("z", "float32", ["b", 4])])
    onnx.checker.check_model(model, full_check=True)
    y = np.exp(X) / np.exp(X).sum(-1, keepdims=True)
    expected = y * (X - (X * y).sum(-1, keepdims=True)) / 2
    np.testing.assert_allclose(ops.session(model).run(None, {"x": X})[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "shapes", "attributes", "expected"),
    [
        ("swi_glu", [["b", None, 8]], {}, ["b", None, 4]),
        ("rms_norm", [["b", "d"], [4]], {}, ["b", 4]),
        ("rms_norm", [None, [4]], {}, None),
        ("rotary", [["b", "s", "d"], ["s", "h"], ["s", "h"]], {}, ["b", "s", "d"]),
        ("pairwise_distance", [["n", 3], ["m", 3]], {}, ["n", "m"]),
        ("pairwise_distance", [None, [5, 3]], {}, [None, 5]),
        ("farthest_point_sampling", [["b", "n", 3]], {"samples": 7}, ["b", 7]),
        ("nms_rotated", [[9, 5], [9]], {}, [None]),
        ("pie", [[]], {}, []),
    ],
)
def test_inference_sees_through_a_node(ops, schemas, function, shapes, attributes, expected):
    inputs = [declared(f"in{k}", "float32", shape) for k, shape in enumerate(shapes)]
    node = getattr(ops.nodes, function)([each.name for each in inputs], ["y"], **attributes)
    model = model_of(ops, [node, helper.make_node("Identity", ["y"], ["z"])], inputs, [])
    found = infer_shapes(model, strict_mode=True).graph.value_info[-1]
    sizes = [None if str(size).startswith("unk") else size for size in dims_of(found)]
    assert (found.name, sizes if found.type.tensor_type.HasField("shape") else None) == ("z", expected)


@pytest.mark.parametrize(
    ("dtype", "length", "attributes", "message"),
    [
        ("float32", 5, {}, "RmsNorm: input 'weight' has shape .5.: axis 0 must be D = 4"),
        ("float64", 4, {}, "weight"),
        ("float32", 4, {"epsilon": 1}, "epsilon"),
        ("float32", 4, {"epsilon": -1.0}, "'epsilon' must be at least 0"),
        ("float32", 4, {"eps": 1.0}, "Unrecognized attribute: eps"),
    ],
)
def test_the_checker_catches_a_faulty_node(ops, schemas, dtype, length, attributes, message):
    node = helper.make_node("RmsNorm", ["x", "w"], ["y"], domain="ai.opgen", **attributes)
    inputs = [declared("x", "float32", ["b", 4]), declared("w", dtype, [length])]
    with pytest.raises((InferenceError, onnx.checker.ValidationError), match=message):
        onnx.checker.check_model(model_of(ops, [node], inputs, [declared("y", "float32", ["b", 4])]), full_check=True)


def test_registering_twice_is_harmless_and_the_process_exits_cleanly(ops):
    code = """
        import sys, onnx, opgen
        ops = opgen.load(sys.argv[1])
        for step in [ops.register_schemas] * 2 + [ops.unregister_schemas] * 2 + [ops.register_schemas]:
            step()
            print(onnx.defs.has("RmsNorm", "ai.opgen"))
    """
    assert python(code, SPECS).split() == ["True", "True", "False", "False", "True"]


def nested_model(ops):
    """RmsNorm in a branch, in a loop's body, and in a function that is called with two values of its attribute."""

    def value(name):
        return declared(name, "float32", ["b", 4])

    def flag(name):
        return declared(name, "bool", [])

    then = helper.make_graph([ops.nodes.rms_norm(["x", "w"], ["normed"])], "then", [], [value("normed")])
    otherwise = helper.make_graph([helper.make_node("Identity", ["x"], ["same"])], "else", [], [value("same")])
    body = helper.make_graph(
        [ops.nodes.rms_norm(["state", "w", None], ["next"], epsilon=1), helper.make_node("Identity", ["go"], ["on"])],
        "body",
        [declared("step", "int64", []), flag("go"), value("state")],
        [flag("on"), value("next")],
    )
    inner = ops.nodes.rms_norm(["a", "gain"], ["b"])
    inner.attribute.add(name="epsilon", ref_attr_name="eps", type=onnx.AttributeProto.FLOAT)
    nodes = [
        helper.make_node("If", ["flag"], ["chosen"], then_branch=then, else_branch=otherwise),
        helper.make_node("Loop", ["twice", "flag", "chosen"], ["looped"], body=body),
        helper.make_node("Norm", ["looped", "w"], ["once"], domain="local", eps=2.0),
        helper.make_node("Norm", ["once", "w"], ["y"], domain="local", eps=3.0),
    ]
    weights = [numpy_helper.from_array(W, "w"), numpy_helper.from_array(np.array(2), "twice")]
    model = model_of(ops, nodes, [value("x"), flag("flag")], [value("y")], initializer=weights)
    # ONNX Runtime cannot infer the type of a custom op within a function.
    model.graph.value_info.append(value("once"))
    model.opset_import.append(helper.make_opsetid("local", 1))
    imports = ops.opset_imports()
    model.functions.append(helper.make_function("local", "Norm", ["a", "gain"], ["b"], [inner], imports, ["eps"]))
    return model


def test_subgraphs_and_functions(ops):
    model, feed = nested_model(ops), {"x": X, "flag": np.array(True)}
    before = model.SerializeToString()
    portable = ops.portable(model)
    assert model.SerializeToString() == before and not onnx.defs.has("RmsNorm", "ai.opgen")
    onnx.checker.check_model(portable, full_check=True)
    expected = X
    for epsilon in (1e-6, 1, 1, 2, 3):
        expected = rms_norm(expected, epsilon)
    evaluator = ReferenceEvaluator(onnx.inliner.inline_local_functions(model), new_ops=ops.reference.evaluators())
    again = ops.portable(portable.SerializeToString())
    for runner in (ops.session(model), plain_session(portable), ops.session(portable), plain_session(again), evaluator):
        np.testing.assert_allclose(runner.run(None, feed)[0], expected, rtol=1e-5)


def test_the_optimiser_may_add_ops_of_a_domain_that_the_model_does_not_import(ops, tmp_path):
    nodes = [helper.make_node("Transpose", ["x"], ["t"]), helper.make_node("MatMul", ["w", "t"], ["y"])]
    inputs, outputs = [declared("x", "float32", [3, 4])], [declared("y", "float32", [3, 3])]
    model = model_of(ops, nodes, inputs, outputs, initializer=[numpy_helper.from_array(X, "w")])
    del model.opset_import[1:]
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(ops.library_path())
    sessions = [ops.session(model), onnxruntime.InferenceSession(ops.portable(model).SerializeToString(), options)]
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    for session in [*sessions, ops.session(tmp_path / "model.onnx")]:
        np.testing.assert_allclose(session.run(None, {"x": X})[0], X @ X.T, atol=1e-6)


def test_one_portable_file_runs_the_kernel_where_there_is_one(ops):
    model, feed = single_node_model(ops, "pie", [X])
    portable = ops.portable(model)
    (function,) = portable.functions
    del function.node[:]
    function.node.append(helper.make_node("Neg", function.input, function.output))
    np.testing.assert_array_equal(plain_session(portable).run(None, feed)[0], -X)
    np.testing.assert_array_equal(ops.session(portable).run(None, feed)[0], np.full_like(X, 3.145))


def test_portable_in_float16_from_a_path_raises_the_ir_version(ops, tmp_path):
    model, feed = single_node_model(ops, "rms_norm", [X.astype(np.float16), W.astype(np.float16)])
    model.ir_version, model.opset_import[0].version = 8, 18
    onnx.save(model, tmp_path / "model.onnx")
    portable = ops.portable(tmp_path / "model.onnx")
    assert portable.ir_version == 10
    np.testing.assert_allclose(plain_session(portable).run(None, feed)[0], ops.session(model).run(None, feed)[0], 1e-3)


@pytest.mark.parametrize(
    ("function", "arrays", "opset", "message"),
    [
        ("search_sorted", [W, W], 20, "SearchSorted node 'mine' portable: it has a C.. body"),
        ("gelu", [X.astype(np.float64)], 20, "Gelu node 'mine' portable: ONNX Runtime cannot run its math in float64"),
        ("gelu", [X], 17, "needs opset 18 or later, but this one has 17"),
        ("rms_norm", [X, X], 20, "faulty model portable: RmsNorm: .*its rank must be 1.*mine"),
    ],
)
def test_portable_says_why_it_fails(ops, function, arrays, opset, message):
    model, _ = single_node_model(ops, function, arrays, name="mine")
    model.opset_import[0].version = opset
    with pytest.raises(ValueError, match=message):
        ops.portable(model)
