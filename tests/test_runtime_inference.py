"""The library's own shape inference: it passes on what is known, and never claims what is not."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support import declared, model_of

from opgen.verify.subject import session_options

# Older runtimes crash on a shape function for an op with optional inputs, so there it has none.
INFERS_WITH_OPTIONALS = tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 24)


def inferred(ops, function, shapes, output_count=1, dtypes=("float32",) * 3, **attributes):
    """With "?" for a size that is unknown, and so has a name of the library's making."""
    inputs = [declared(f"in{position}", dtypes[position], shape) for position, shape in enumerate(shapes)]
    outputs = [helper.make_empty_tensor_value_info(f"out{position}") for position in range(output_count)]
    node = getattr(ops.nodes, function)([each.name for each in inputs], [each.name for each in outputs], **attributes)
    found = ops.session(model_of(ops, [node], inputs, outputs), session_options()).get_outputs()
    return [["?" if "unknown" in str(size) else size for size in each.shape] for each in found]


@pytest.mark.parametrize(
    ("function", "shapes", "options", "expected"),
    [
        ("swi_glu", [["B", None, 8]], {}, [["B", "?", 4]]),
        ("swi_glu", [[0, "W"]], {}, [[0, "?"]]),
        ("swi_glu", [None], {}, [[]]),
        ("swi_glu", [[2, 7]], {}, [[]]),
        ("rotary", [["B", "S", "W"], ["S", None], [5, None]], {}, [["B", 5, "W"]]),
        ("rotary", [["B", "S", None], ["S", 4], None], {}, [["B", "S", 8]]),
        ("box_iou", [None, ["M", None]], {}, [["?", "M"]]),
        ("block_quantize", [["B", 64]], {"output_count": 2, "block_size": 16}, [["B", 64], ["B", 4]]),
        ("softmax_grad", [["B", None, 3], [None, 2, "K"]], {"axis": -1}, [["B", 2, 3]]),
        ("farthest_point_sampling", [["B", "N", 3]], {"samples": 7}, [["B", 7]]),
        ("nms_rotated", [[9, 5], [9]], {}, [["?"]]),
        ("segment_sum", [["N", "C", 2], ["N"]], {"dtypes": ["float64", "int32"]}, [["?", "C", 2]]),
        ("search_sorted", [["B", 9], ["B", "Q", 2]], {"side": "right"}, [["B", "Q", 2]]),
    ],
)
def test_inferred_shapes(ops, function, shapes, options, expected):
    assert inferred(ops, function, shapes, **options) == expected


def test_broadcasting_symbols(ops):
    shapes = [["A", "B", "C", 1, "E", "D"], ["A", "Other", 1, "F", 3, None], [8]]
    expected = ["A", "?", "C", "F", 3, 8] if INFERS_WITH_OPTIONALS else []
    assert inferred(ops, "add_layer_norm", shapes) == [expected]


def swi_glu(x):
    gate, up = np.split(x, 2, axis=-1)
    return gate / (1 + np.exp(-gate)) * up


def sample(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


DECLARATIONS = [None, [None, None], ["B", None], [None, 6], ["B", "W"], [2, 6]]


@pytest.mark.parametrize("shape", DECLARATIONS)
def test_shape_and_concat_see_the_true_sizes(ops, shape):
    nodes = [
        ops.nodes.swi_glu(["x"], ["y"]),
        ops.nodes.swi_glu(["other"], ["z"]),
        helper.make_node("Concat", ["y", "z"], ["both"], axis=0),
        helper.make_node("Add", ["both", "both"], ["twice"]),
        helper.make_node("Shape", ["y"], ["y_shape"]),
        helper.make_node("Shape", ["both"], ["both_shape"]),
    ]
    inputs = [declared("x", "float32", shape), declared("other", "float32", [None, 6])]
    outputs = [declared("twice", "float32"), declared("y_shape", "int64"), declared("both_shape", "int64")]
    x, other = sample(2, 6), sample(5, 6)
    twice, *shapes = ops.session(model_of(ops, nodes, inputs, outputs)).run(None, {"x": x, "other": other})
    assert [each.tolist() for each in shapes] == [[2, 3], [7, 3]]
    np.testing.assert_allclose(twice, 2 * swi_glu(np.vstack([x, other])), rtol=1e-5)


def test_unknown_sizes_do_not_share_a_buffer(ops):
    nodes = [
        node
        for before, after in ("ab", "bc", "cd", "de")
        for node in (ops.nodes.swi_glu([before], [before * 2]), helper.make_node("Neg", [before * 2], [after]))
    ]
    model = model_of(ops, nodes, [declared("a", "float32", ["B", None])], [declared("e", "float32")])
    expected = x = sample(3, 32)
    for _ in range(4):
        expected = -swi_glu(expected)
    np.testing.assert_allclose(ops.session(model).run(None, {"a": x})[0], expected, rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("shape", DECLARATIONS)
def test_if_and_a_faulty_branch_that_does_not_run(ops, shape):
    def branch(node):
        return helper.make_graph([node], node.output[0], [], [declared(node.output[0], "float32")])

    branches = {
        "then_branch": branch(ops.nodes.swi_glu(["x"], ["halved"])),
        "else_branch": branch(ops.nodes.box_iou(["x", "x"], ["overlap"])),
    }
    nodes = [helper.make_node("If", ["go"], ["y"], **branches), helper.make_node("Shape", ["y"], ["sizes"])]
    inputs = [declared("go", "bool", []), declared("x", "float32", shape)]
    session = ops.session(model_of(ops, nodes, inputs, [declared("sizes", "int64")]), session_options())
    with pytest.raises(Exception, match="BoxIou: input 'a' has shape"):
        session.run(None, {"go": np.array(False), "x": sample(2, 6)})
    assert session.run(None, {"go": np.array(True), "x": sample(2, 6)})[0].tolist() == [2, 3]


@pytest.mark.parametrize("carried", [None, [None, None], ["B", None]])
def test_a_loop_whose_value_shrinks(ops, carried):
    nodes = [
        ops.nodes.swi_glu(["value"], ["halved"]),
        helper.make_node("Shape", ["halved"], ["sizes"]),
        helper.make_node("Reshape", ["halved", "sizes"], ["next"]),
        helper.make_node("Identity", ["go"], ["again"]),
    ]
    inputs = [declared("step", "int64", []), declared("go", "bool", []), declared("value", "float32", carried)]
    outputs = [declared("again", "bool", []), declared("next", "float32"), declared("sizes", "int64")]
    loop = helper.make_node(
        "Loop", ["steps", "", "x"], ["y", "all"], body=helper.make_graph(nodes, "body", inputs, outputs)
    )
    model = model_of(
        ops,
        [loop],
        [declared("x", "float32", ["B", None])],
        [declared("y", "float32"), declared("all", "int64")],
        initializer=[numpy_helper.from_array(np.array(2), "steps")],
    )
    y, sizes = ops.session(model, session_options()).run(None, {"x": (x := sample(3, 8))})
    assert sizes.tolist() == [[3, 4], [3, 2]]
    np.testing.assert_allclose(y, swi_glu(swi_glu(x)), rtol=1e-5)


def test_an_input_named_nothing(ops):
    node = helper.make_node("RmsNorm", ["x", "x", ""], ["y"], domain="ai.opgen", epsilon=0.0)
    session = ops.session(model_of(ops, [node], [declared("x", "float32", ["D"])], [declared("y", "float32")]))
    assert session.get_outputs()[0].shape == (["D"] if INFERS_WITH_OPTIONALS else [])
    np.testing.assert_allclose(session.run(None, {"x": np.float32([2, -2])})[0], [2, 2], rtol=1e-6)
