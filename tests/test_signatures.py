"""Chosen dtypes, variadic outputs, lists of strings, state, libraries and narrow dtypes, in plain sessions."""

import gc
import zlib
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from signature_cases import RUNTIME, load, model_for, plain_session, raw_node, run_node, run_with_weights, texts
from support import ISAS, declared, model_of, python

from opgen.verify.raw_values import HAS_RAW_MEMORY

X = {"x": np.float32([[1, -300, 9.4], [2, 500, -3]]), "scale": np.array(1, np.float32)}
needs_string_lists = pytest.mark.skipif(RUNTIME < (1, 25), reason="this runtime cannot read a list of strings")


@pytest.fixture(scope="module")
def ops():
    return load()


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (np.int8, [[1, -128, 9], [2, 127, -3]]),
        (np.uint8, [[1, 0, 9], [2, 255, 0]]),
        (ml_dtypes.int4, [[1, -8, 7], [2, 7, -3]]),
        (ml_dtypes.uint4, [[1, 0, 9], [2, 15, 0]]),
        (ml_dtypes.float8_e4m3fn, [[1, -288, 9], [2, 448, -3]]),
        (ml_dtypes.float8_e5m2, [[1, -320, 8], [2, 512, -3]]),
    ],
)
def test_an_attribute_chooses_the_dtype(ops, dtype, expected):
    node = ops.nodes.quantize(["x", "scale"], ["peak", "y"], to=dtype)
    assert node.attribute[0].i == helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    for y in (run_node(ops, node, X, {"y": dtype})[1], ops.reference.quantize(*X.values(), to=dtype)[1]):
        assert (y.dtype, y.astype(float).tolist()) == (dtype, expected)


def test_the_runtime_infers_a_chosen_dtype_for_sizes_that_are_symbols(ops):
    node = raw_node("ToFloat8", ["x"], ["rounded", "saturated"], to=TensorProto.FLOAT8E5M2)
    model = model_for(ops, node, {"x": X["x"]}, {"saturated": ml_dtypes.float8_e5m2})
    assert plain_session(ops, model).get_outputs()[0].type == "tensor(float8e5m2)"


def test_a_dtype_that_cannot_be_inferred_is_never_guessed(ops):
    nodes = [raw_node("Quantize", ["x", "scale"], ["peak", "y"], to=TensorProto.UINT8)]
    inputs = [declared("x", np.float32), declared("scale", np.float32, [])]
    model = model_of(ops, nodes, inputs, [helper.make_empty_tensor_value_info("y")])
    with pytest.raises(Exception, match="the_node.*type inference failed"):
        plain_session(ops, model)
    assert ops.session(model).run(None, X)[0].dtype == np.uint8


@pytest.mark.parametrize(
    ("attributes", "outputs", "message"),
    [
        ({"to": TensorProto.FLOAT}, {"y": np.float32}, r"Quantize.*'to' must be one of int8 \(3\), uint8 \(2\).*got 1"),
        ({"to": TensorProto.FLOAT}, {}, "Quantize.*'to' must be one of"),
        ({"to": "int8"}, {"y": np.int8}, "Quantize.*attribute 'to' must have type int"),
        ({"to": TensorProto.UINT8}, {"y": np.int8}, "the_node"),
        ({}, {"y": np.uint8}, "the_node"),
    ],
)
@pytest.mark.parametrize("has_ranks", [True, False])
def test_a_node_that_contradicts_its_dtype_is_refused(ops, attributes, outputs, message, has_ranks):
    model = model_for(ops, raw_node("Quantize", ["x", "scale"], ["peak", "y"], **attributes), X, outputs)
    if not has_ranks:
        model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(Exception, match=message):
        plain_session(ops, model)


def test_an_input_that_contradicts_the_attribute_is_refused(ops):
    feed = {"x": np.uint8([1, 200])}
    assert run_node(ops, raw_node("Shift", ["x"], ["y"], to=TensorProto.UINT8), feed)[0].tolist() == [1, 200]
    with pytest.raises(Exception, match="Shift.*attribute 'to' is int8, but an input of its type variable is uint8"):
        run_node(ops, raw_node("Shift", ["x"], ["y"]), feed)
    with pytest.raises(TypeError, match="Shift: input 'x' must be int8, as attribute 'to' is, but is uint8"):
        ops.reference.shift(feed["x"])


def test_a_dtype_may_be_chosen_for_a_cast_alone(ops):
    x = np.float32([1.06, 1000])
    for dtype, rounded in ((np.float16, x.astype(np.float16)), (ml_dtypes.float8_e4m3fn, [1, 448])):
        [y] = run_node(ops, ops.nodes.round_through(["x"], ["y"], like=dtype), {"x": x})
        np.testing.assert_array_equal(y, np.float32(rounded) * x)


@pytest.mark.parametrize("pieces", [1, 2, 5])
def test_each_part_has_its_own_size(ops, pieces):
    x, names = np.arange(6, dtype=np.float32).reshape(3, 2), [f"part{k}" for k in range(pieces)]
    lengths, *parts = run_node(ops, ops.nodes.split_rows(["x"], ["lengths", *names], pieces=pieces), {"x": x})
    assert [len(each) for each in parts] == lengths.tolist()
    np.testing.assert_array_equal(np.concatenate(parts), x)


@pytest.mark.parametrize("x", [texts("a", "b", "", "d", "é"), np.array([-8, 7, 0, 1, -1], ml_dtypes.int4)])
@pytest.mark.parametrize("count", [1, 3, 7])
def test_without_a_count_the_node_decides(ops, x, count):
    hands = run_node(ops, ops.nodes.deal(["x"], [f"hand{k}" for k in range(count)]), {"x": x})
    assert [each.tolist() for each in hands] == [x[first::count].tolist() for first in range(count)]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (raw_node("SplitRows", ["x"], ["n", "a"], pieces=3), "SplitRows: output 'parts' must have pieces = 3 .* has 1"),
        (raw_node("SplitRows", ["x"], ["n", "a", "b", "c"]), "must have pieces = 2 tensors, but has 3"),
        (raw_node("SplitRows", ["x"], ["n", "a"], pieces=0), "must have from 1 to 65536 tensors"),
        (raw_node("Unstack", ["x"], ["a"]), "Unstack: output 'rows' must have N = 2 tensors, but has 1"),
    ],
)
def test_a_wrong_number_of_parts_is_refused(ops, node, message):
    with pytest.raises(Exception, match=message):
        run_node(ops, node, {"x": X["x"]})


@needs_string_lists
@pytest.mark.parametrize(("words", "kept"), [(["é", ""], ["a", "the"]), ([], ["a", "é", "", "the"])])
def test_a_list_of_strings_reaches_the_body(ops, words, kept):
    node = ops.nodes.drop_words(["text"], ["kept"], words=words)
    assert run_node(ops, node, {"text": texts("a", "é", "", "the")})[0].tolist() == kept


def test_a_default_list_of_strings_works_in_every_runtime(ops):
    assert run_node(ops, raw_node("DropWords", ["x"], ["y"]), {"x": texts("a", "cat")})[0].tolist() == ["cat"]


def test_a_list_that_cannot_be_read_is_refused(ops):
    given, message = (
        (["a"], "needs ONNX Runtime 1.25 or later") if RUNTIME < (1, 25) else ([1], "must have type strings")
    )
    with pytest.raises(Exception, match=f"DropWords.*'words'.*{message}"):
        run_node(ops, raw_node("DropWords", ["x"], ["y"], words=given), {"x": texts("a")})


def test_state_is_made_once_for_a_node_and_freed_with_its_session(ops):
    feed = {"ids": np.int64([1, 0, 7])}
    model = model_for(ops, raw_node("LookUp", ["ids"], ["lengths", "tables"]), feed)
    gc.collect()
    observer = plain_session(ops, model)
    made, alive = observer.run(None, feed)[1]
    session = plain_session(ops, model, threads=2)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(session.run, [None] * 64, [feed] * 64))
    assert {(*lengths, *tables) for lengths, tables in results} == {(5, 3, -1, made + 1, alive + 1)}
    del session
    gc.collect()
    assert observer.run(None, feed)[1].tolist() == [made + 1, alive]


@needs_string_lists
def test_a_failure_to_prepare_names_the_op(ops):
    with pytest.raises(Exception, match=r"LookUp.*there are no words"):
        run_node(ops, ops.nodes.look_up(["ids"], ["lengths", "tables"], words=[]), {"ids": np.int64([0])})


def test_a_body_calls_a_system_library(ops):
    data = b"The quick brown fox"
    [sums] = run_node(ops, raw_node("Checksum", ["x"], ["sums"]), {"x": np.frombuffer(data, np.uint8)})
    assert sums.tolist() == [zlib.crc32(data), zlib.adler32(data)]


def check_float8_bits():
    """Every float8, and every float32 that lies at, just under or just over a bfloat16."""
    ops = load()
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    x = np.concatenate([upper - 1, upper, upper + 1, upper[:5]]).view(np.float32)

    def assert_same(got, wanted):
        is_nan = np.isnan(wanted.astype(np.float32))
        assert (np.isnan(got.astype(np.float32)) == is_nan).all()
        assert got[~is_nan].tobytes() == wanted[~is_nan].tobytes()

    for dtype in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2):
        every, largest = np.arange(256, dtype=np.uint8).view(dtype), float(ml_dtypes.finfo(dtype).max)
        assert_same(run_node(ops, raw_node("ScaleFloat8", ["x"], ["y"]), {"x": every})[0], every.astype(np.float32))
        with np.errstate(all="ignore"):
            wanted = [x.astype(dtype), np.clip(x, -largest, largest).astype(dtype)]
        node, types = ops.nodes.to_float8(["x"], ["a", "b"], to=dtype), dict.fromkeys("ab", dtype)
        for got in (run_node(ops, node, {"x": x}, types), ops.reference.to_float8(x, to=dtype)):
            for pair in zip(got, wanted, strict=True):
                assert_same(*pair)
        # A C++ body converts one element at a time.
        [rounded, back] = run_node(ops, ops.nodes.scalar_float8(["x", "f"], ["a", "b"]), {"x": x, "f": every})
        assert_same(rounded, wanted[0])
        assert_same(back, every.astype(np.float32))


@pytest.mark.skipif(not HAS_RAW_MEMORY, reason="this runtime's Python cannot make a narrow tensor")
@pytest.mark.parametrize("isa", ISAS)
def test_float8_conversions_are_those_of_ml_dtypes(ops, isa):
    python("from test_signatures import check_float8_bits; check_float8_bits()", env={"OPGEN_ISA": isa})


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("rows", "shape"), [(1, (5, 3, 32)), (1, (3, 3, 7)), (9, (7, 1, 1)), (9, (37, 2, 38))])
def test_int4_weights_of_even_and_odd_lengths(ops, dtype, rows, shape):
    rng = np.random.default_rng(0)
    w = rng.integers(0, 16, shape).astype(dtype)
    x, scales = (rng.standard_normal(each, np.float32) for each in ((rows, shape[1] * shape[2]), shape[:2]))
    node = raw_node("LinearOfInt4", ["x", "w", "scales"], ["y"])
    [y] = run_with_weights(ops, node, {"x": x}, {"w": w, "scales": scales})
    weights = (w.astype(np.float64) * scales[..., None]).reshape(len(w), -1)
    np.testing.assert_allclose(y, x @ weights.T, rtol=1e-5, atol=1e-4)
