"""Faulty models and feeds: each is refused in words that name the cause, and the same words in C++ and Python."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper
from support import ROOT, SPECS, declared, model_of, run_op

import opgen
from opgen.analysis import analyse
from opgen.runtime.python.model import attribute_checks
from opgen.runtime.python.shapes.rule import ShapeRule
from opgen.verify.subject import session_options

BODIES = ROOT / "tests" / "bodies"


@pytest.fixture(scope="module")
def bodies():
    return opgen.load(BODIES)


def definition(package, name):
    return next(op for op in package._PACKAGE.ops if op.name == name)


def raw_session(package, name, input_count, dtypes=None, **attributes):
    """One node, built with none of the package's checks, on inputs of unknown rank."""
    op = definition(package, name)
    dtypes = dtypes or [op.signatures[0].dtype(op.input_at(position)) for position in range(input_count)]
    inputs = [declared(f"in{position}", dtype) for position, dtype in enumerate(dtypes)]
    outputs = [helper.make_empty_tensor_value_info(tensor.name) for tensor in op.outputs]
    node = helper.make_node(
        name, [each.name for each in inputs], [each.name for each in outputs], "it", domain=op.domain
    )
    node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
    session = package.session(model_of(package, [node], inputs, outputs), session_options())
    return lambda *shapes: session.run(None, {f"in{k}": np.zeros(shape, dtypes[k]) for k, shape in enumerate(shapes)})


@pytest.mark.parametrize(
    ("name", "attributes", "good", "bad", "message"),
    [
        (
            "BoxIou",
            {},
            [(1, 4), (2, 4)],
            [(4,), (2, 4)],
            "input 'a' has shape [4]: its rank must be 2 for T[N, 4], but is 1",
        ),
        ("BoxIou", {}, [(1, 4), (2, 4)], [(1, 4), (2, 5)], "input 'b' has shape [2, 5]: axis 1 must be 4, but is 5"),
        ("SwiGlu", {}, [(2,)], [()], "input 'x' has shape []: its rank must be at least 1 for T[..., 2*H], but is 0"),
        (
            "SwiGlu",
            {},
            [(2,)],
            [(5,)],
            "input 'x' has shape [5]: axis 0 must be divisible by 2 to split as 2*H, but is 5",
        ),
        (
            "RmsNorm",
            {},
            [(2, 3), (3,)],
            [(2, 3), (4,)],
            "input 'weight' has shape [4]: axis 0 must be D = 3 (from input 'x'), but is 4",
        ),
        (
            "RmsNorm",
            {},
            [(3,), (3,), (3,)],
            [(3,), (3,), (1,)],
            "input 'bias' has shape [1]: axis 0 must be D = 3 (from input 'x'), but is 1",
        ),
        (
            "AddLayerNorm",
            {},
            [(2, 3), (1, 3), (3,)],
            [(2, 3), (4, 3), (3,)],
            "input 'residual' has shape [4, 3]: its axes ... must broadcast with [2] (from input 'x'), but are [4]",
        ),
        (
            "SoftmaxGrad",
            {"axis": -3},
            [(1, 1, 2)] * 2,
            [(1, 2)] * 2,
            "attribute 'axis' must be from -2 to 2 as input 'dY' has shape [1, 2], but got -3",
        ),
        (
            "FarthestPointSampling",
            {"samples": 3},
            [(1, 3, 2)],
            [(1, 2, 2)],
            "requires samples <= N, which does not hold with N = 2, samples = 3",
        ),
    ],
)
def test_a_faulty_feed_is_refused_and_the_session_stays_usable(ops, name, attributes, good, bad, message):
    call = raw_session(ops, name, len(good), **attributes)
    before = call(*good)
    with pytest.raises(Exception, match="INVALID_ARGUMENT") as caught:
        call(*bad)
    assert f"{name}: {message}" in str(caught.value)
    np.testing.assert_equal(call(*good), before)


WRONG_VALUES = {
    "int": 1,
    "float": 1.0,
    "string": "1",
    "ints": [1, 2],
    "floats": [1.0, 2.0],
    "strings": ["1", "2"],
    "tensor": numpy_helper.from_array(np.ones((2, 2), np.int16)),
}
KINDS = {
    "axis": "int",
    "flag": "int",
    "scale": "float",
    "label": "string",
    "steps": "ints",
    "gains": "floats",
    "table": "tensor",
}


@pytest.mark.parametrize("attribute", KINDS)
def test_an_attribute_of_another_type_never_becomes_its_default(bodies, attribute):
    for kind, value in WRONG_VALUES.items():
        if kind == KINDS[attribute]:
            raw_session(bodies, "Scope", 2, groups=1, **{attribute: value})((2, 3), (1, 2))
            continue
        found = {"strings": "(strings|a list)", "tensor": "a tensor"}.get(kind, kind)
        with pytest.raises(
            Exception, match=f"Scope.*: attribute '{attribute}' must have type {KINDS[attribute]}\\b.* got {found}"
        ):
            raw_session(bodies, "Scope", 2, groups=1, **{attribute: value})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "attribute 'groups' (int) is required, but is missing"),
        ({"groups": 1, "flag": 2}, "attribute 'flag' must be 0 or 1, but got 2"),
        ({"groups": 1, "pads": [1]}, "attribute 'pads' must have length 2, but got [1]"),
        ({"groups": 1, "pads": [1, -1]}, "each item of attribute 'pads' must be at least 0, but got [1, -1]"),
    ],
)
def test_a_faulty_attribute_is_refused_at_load_and_by_the_node_builder(bodies, attributes, message):
    with pytest.raises(Exception, match="Scope") as at_load:
        raw_session(bodies, "Scope", 2, **attributes)
    with pytest.raises((TypeError, ValueError)) as at_build:
        bodies.nodes.scope(["x", "pairs"], ["seen", "padded"], **attributes)
    assert f"Scope (node 'it'): {message}" in str(at_load.value)
    assert str(at_build.value) == f"Scope: {message}"


def test_other_faulty_attributes(ops, bodies):
    with pytest.raises(Exception, match="Gelu .*'approximate' must be .*none.*tanh.*, but got 'erf'"):
        raw_session(ops, "Gelu", 1, approximate="erf")
    with pytest.raises(Exception, match="RmsNorm .*'epsilon' must be at least 0.0, but got nan"):
        raw_session(ops, "RmsNorm", 2, epsilon=float("nan"))
    with pytest.raises(Exception, match="'table' must have type tensor of int16, but got a tensor of float64"):
        raw_session(bodies, "Scope", 2, groups=1, table=numpy_helper.from_array(np.ones(1)))


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [(["x"], ["y"]), (["x", ""], ["y"]), (["x"] * 4, ["y"]), (["x", "x"], ["y", "z"]), (["x", "i"], ["y"])],
)
def test_the_runtime_refuses_a_node_with_the_wrong_tensors(ops, inputs, outputs):
    node = helper.make_node("RmsNorm", inputs, outputs, domain="ai.opgen")
    model = model_of(ops, [node], [declared("x", "float32"), declared("i", "int32")], [declared("y", "float32")])
    with pytest.raises(Exception, match="RmsNorm"):
        ops.session(model, session_options())


def test_a_node_does_not_mistake_new_shapes_for_its_first(ops):
    call = raw_session(ops, "AddLayerNorm", 3)
    for x, residual in [
        ((2, 1, 3), (4, 3)),
        ((4, 3), (2, 1, 3)),
        ((2, 1, 3), (1, 3)),
        ((3,), (3,)),
        ((2, 1, 3), (4, 3)),
    ]:
        assert call(x, residual, (3,))[0].shape == np.broadcast_shapes(x, residual)


def test_a_formula_that_overflows_fails(bodies):
    with pytest.raises(Exception, match="Scope: a formula overflows int64"):
        raw_session(bodies, "Scope", 2, groups=1, pads=[2**63 - 1, 0])((1,), (1, 2))


def test_an_index_outside_its_axis_is_named(ops):
    with pytest.raises(Exception, match="EmbeddingBag: index 7 is outside axis V, of size 3"):
        run_op(ops, "embedding_bag", np.ones((3, 2), np.float32), np.array([[0, 7]]))


def outcome_in_python(op, shapes, attributes):
    try:
        rule = ShapeRule(op, shapes, attribute_checks.resolve(op, attributes))
    except ValueError as error:
        return str(error)
    return [rule.shape_of(tensor) for tensor in op.outputs if not set(op.dynamic) & set(tensor.axes)]


@pytest.mark.parametrize(
    ("name", "input_count", "attributes"),
    [
        ("AddLayerNorm", 3, {}),
        ("Rotary", 3, {}),
        ("RmsNorm", 3, {}),
        ("GroupNormSilu", 2, {"groups": 2}),
        ("BlockQuantize", 1, {"block_size": 2}),
        ("SearchSorted", 2, {}),
        ("SegmentSum", 2, {}),
        ("FarthestPointSampling", 1, {"samples": 2}),
        *(("SoftmaxGrad", 2, {"axis": axis}) for axis in (-2, 0, 1)),
        *(("Scope", 2, {"groups": groups, "axis": 1}) for groups in (-1, 0, 2)),
        ("Optionals", 3, {}),
        ("Join", 3, {}),
    ],
)
def test_both_shape_rules_give_the_same_shapes_and_words(ops, bodies, name, input_count, attributes):
    package = bodies if name in ("Scope", "Optionals", "Join") else ops
    [op] = [op for op in analyse(BODIES if package is bodies else SPECS).project.ops if op.name == name]
    call = raw_session(package, name, input_count, **attributes)
    shapes = [shape for rank in range(4) for shape in itertools.product((0, 1, 2, 3), repeat=rank)]
    odds = np.array([4.0 ** -len(shape) for shape in shapes]) / 4
    rng = np.random.default_rng(1)
    for _ in range(600):
        given = [shapes[position] for position in rng.choice(len(shapes), input_count, p=odds)]
        try:
            outputs = zip(op.outputs, call(*given), strict=True)
            found = [list(array.shape) for tensor, array in outputs if not set(op.dynamic) & set(tensor.axes)]
        except Exception as error:
            found = str(error).partition("Status Message: ")[2]
        assert found == outcome_in_python(op, given, attributes), given
