"""What a `cpp` body has in scope, and what happens when it misbehaves, under ONNX Runtime and torch."""

import json

import ml_dtypes
import numpy as np
import pytest
import torch
from onnx import TensorProto, helper
from support import ROOT, declared, model_of, python, run_op

import opgen
from opgen.verify.subject import session_options

BODIES = ROOT / "tests" / "bodies"


@pytest.fixture(scope="module")
def bodies():
    return opgen.load(BODIES)


@pytest.fixture(params=["onnxruntime", "torch"])
def call(request, bodies):
    """Runs an op in one of the hosts, on two threads, and gives a list of its outputs."""

    def in_onnxruntime(function, output_count, *arrays, **attributes):
        outputs = run_op(bodies, function, *arrays, output_count=output_count, threads=2, **attributes)
        return outputs if output_count > 1 else [outputs]

    def in_torch(function, output_count, *arrays, **attributes):
        tensors = [None if array is None else torch.from_numpy(np.array(array)) for array in arrays]
        if function == "join":
            tensors = [tensors[0], tensors[1:]]
        outputs = getattr(bodies.torch, function)(*tensors, **attributes)
        return [each.numpy() for each in (outputs if output_count > 1 else [outputs])]

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield in_torch if request.param == "torch" else in_onnxruntime
    torch.set_num_threads(threads)


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape) - 2


def test_sizes_and_default_attributes(call):
    seen, padded = call("scope", 2, floats(2, 3, 5), floats(6, 2), groups=3)
    scalars = [6, 5, 1, 2, 4, 4, -1, 3, 1, 30, 2, 0, 0.25, 8, 3]
    assert seen.tolist() == [*scalars, 2, 3, 5, *b"a\0b", 1, 2, 0.5, 2, 2, 1, 2, 3, 4]
    np.testing.assert_array_equal(padded, np.full((2, 3, 4), 0.25, np.float32), strict=True)


def test_given_attributes(call):
    attributes = {"axis": 0, "groups": 1, "scale": -8.0, "flag": False, "label": "", "pads": [4, 0], "steps": [-7]}
    table = np.array([[5], [6], [-7]], np.int16)
    seen, padded = call("scope", 2, floats(2, 3, 5), floats(1, 2), gains=[], table=table, **attributes)
    assert seen.tolist() == [1, 2, 15, 1, 6, 12, 0, 1, 0, 30, 0, 1, -8, -2, 6, 2, 3, 5, 4, 0, -7, 3, 1, 5, 6, -7]
    assert padded.shape == (6, 3, 5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_every_float_type_is_a_number(bodies, dtype):
    kind, limits = np.dtype(getattr(ml_dtypes, dtype, dtype)), torch.finfo(getattr(torch, dtype))
    x = np.array([*np.random.default_rng(0).normal(0, 9, 200), 1.5, 0, 1e-7, 6e4, np.inf, np.nan]).astype(kind)
    wide = x.astype(np.float32)
    total, totals = kind.type(0), []
    for value in wide:
        totals.append(total := kind.type(np.float32(total) + value))
    rows = [wide * 1.5 - 1, np.sqrt(abs(wide)), np.maximum(wide, 1.5), np.where(wide > 0, -wide, 0), totals]
    with np.errstate(over="ignore"):
        expected = np.array([*rows, np.isnan(wide) | (wide == 1.5)], np.float32).astype(kind).astype(np.float32)

    results, found = bodies.torch.numbers(torch.from_numpy(wide).to(getattr(torch, dtype)))
    np.testing.assert_array_equal(results.float().numpy(), expected)
    assert found.tolist() == [limits.min, limits.smallest_normal, limits.eps, np.inf]

    # ONNX Runtime's Python API has no bfloat16 arrays, so the casts are in the model.
    nodes = [
        helper.make_node("Cast", ["wide"], ["x"], to=helper.np_dtype_to_tensor_dtype(kind)),
        bodies.nodes.numbers(["x"], ["results", "limits"]),
        helper.make_node("Cast", ["results"], ["y"], to=TensorProto.FLOAT),
    ]
    if dtype == "float16":
        found = run_op(bodies, "numbers", x, output_count=2)[0]
    else:
        model = model_of(bodies, nodes, [declared("wide", "float32")], [declared("y", "float32")])
        found = bodies.session(model).run(None, {"wide": wide})[0]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("given", [(), ("bias",), ("gain",), ("bias", "gain")])
@pytest.mark.parametrize("shape", [(2, 3), (3,), (0, 3)])
def test_optional_and_defaulted_inputs(call, given, shape):
    x, bias, gain = floats(*shape), floats(3) * 10, floats(*shape) + 7
    arrays = [bias if "bias" in given else None, gain if "gain" in given else None]
    negated, y, positives = call("optionals", 3, x, *arrays)
    np.testing.assert_array_equal(y, x * (gain if "gain" in given else 2) + bias * ("bias" in given), strict=True)
    np.testing.assert_array_equal(negated, -x, strict=True)
    np.testing.assert_array_equal(positives, x[x > 0], strict=True)


@pytest.mark.parametrize("outputs", [["", "y"], ["", "y", ""], ["negated", "y"], ["", "y", "positives"]])
def test_optional_outputs_may_be_left_out(bodies, outputs):
    x = floats(2, 3)
    node = helper.make_node("Optionals", ["x", "", ""], outputs, domain="test.bodies")
    named = [name for name in outputs if name]
    model = model_of(bodies, [node], [declared("x", "float32", [2, 3])], [declared(name, "float32") for name in named])
    for name, found in zip(named, bodies.session(model).run(None, {"x": x}), strict=True):
        np.testing.assert_array_equal(found, {"negated": -x, "y": 2 * x, "positives": x[x > 0]}[name], strict=True)


def test_a_bodys_inputs_do_not_broadcast(call):
    with pytest.raises(Exception, match=r"Optionals: input 'gain' .* must equal \[2\] \(from input 'x'\), but are \[1"):
        call("optionals", 3, floats(2, 3), None, floats(1, 3))


@pytest.mark.parametrize("rows", [[2], [0], [1, 0, 3], [1] * 100])
def test_a_variadic_with_dynamic_sizes(call, rows):
    parts = [floats(count, 2).astype(np.int32) + 10 * position for position, count in enumerate(rows)]
    joined, first = call("join", 2, np.int32(-9), *parts)
    separated = [block for part in parts for block in (np.full((1, 2), -9, np.int32), part)][1:]
    np.testing.assert_array_equal(joined, np.concatenate(separated), strict=True)
    np.testing.assert_array_equal(first, parts[0], strict=True)


def test_a_faulty_tensor_of_a_variadic_is_named_by_position(call):
    parts = [np.zeros((1, width), np.int32) for width in (2, 2, 3)]
    with pytest.raises(Exception, match=r"Join: input 'parts\[2\]' has shape \[1, 3\]: axis 1 must be D = 2"):
        call("join", 2, np.int32(0), *parts)


TEXTS = ["", "plain", "naïve 日本語 🙂", "\0", "a\0b\0", "long " * 2000]


@pytest.mark.parametrize("text", [TEXTS, [TEXTS[:3], TEXTS[3:]], ["", ""], [], "a\0"])
def test_strings_keep_every_byte(bodies, text):
    text = np.array(text, object)
    found = run_op(bodies, "affix", text)
    assert found.shape == text.shape
    assert list(found.flat) == ["\0" * (position % 2) + item + "é\0" for position, item in enumerate(text.flat)]
    found = run_op(bodies, "affix", text, text, prefixes=["ß\0ß"])
    assert list(found.flat) == [f"ß\0ß{item}{item}" for item in text.flat]


def test_a_type_variable_may_be_string(bodies):
    parts = [np.array([TEXTS[:3]], object), np.array([TEXTS[3:]], object)]
    joined, first = run_op(bodies, "join", np.array("\0-", object), *parts, output_count=2)
    assert (joined.tolist(), first.tolist()) == ([TEXTS[:3], ["\0-"] * 3, TEXTS[3:]], [TEXTS[:3]])


@pytest.mark.parametrize("count", [0, 1, 2, 63, 64, 65, 1000])
def test_parallel_for_visits_each_index_once(call, count):
    np.testing.assert_array_equal(call("visits", 1, np.ones(count, np.int64))[0], np.arange(count) ** 2 + 1)


@pytest.mark.parametrize("isa", ["baseline", "avx512"])
def test_a_headers_globals_are_constructed_for_the_chosen_instruction_set(bodies, isa):
    code = "import sys, opgen, support; print(support.run_op(opgen.load(sys.argv[1]), 'visits', [0, 0, 0, 0]))"
    assert python(code, BODIES, env={"OPGEN_ISA": isa}) == "[0 1 4 9]\n"


MISBEHAVIOURS = {
    1: "thrown",
    2: "the kernel threw something that is not a std::exception",
    3: r"N is 2, x [2], 7 0.5 \xff\x00",
    4: "the check N < 0 failed",
    5: "from a worker",
    6: "from the caller",
    7: "out of memory",
    8: "output 'a' has a dynamic size, but the body did not call allocate on it",
    9: "output 'a' has a dynamic size, but the body used it before it called allocate on it",
    10: "output 'b' has a dynamic size, but the body used it before it called allocate on it",
    11: "output 'a' is allocated twice",
    12: "output 'a' is allocated twice",
    13: "output 'a' is allocated with shape [1, 3]: axis 1 must be N = 2 (from input 'x'), but is 3",
    14: "output 'a' is allocated with shape [1]: its rank must be 2 for float32[K, N], but is 1",
    15: "output 'a' is allocated with shape [-1, 2], but a size cannot be negative",
    16: "output 'a' is allocated with shape [0, 2]: axis 0 must be K = 2 (from output 'b'), but is 0",
    17: "output 'c' has no dynamic size, so it is allocated already",
    18: "a size of 9223372036854775807 x 2 is too large",
    19: "the body indexed 'absent', which this node does not have",
    20: "cannot allocate output 'b', of shape [1152921504606846976]",
}


def report_misbehaviours(host):
    """Prints each error, and checks that a good call works after it. A crash must not take pytest with it."""
    bodies, x = opgen.load(BODIES), floats(2)
    if host == "torch":
        torch.set_num_threads(2)

        def call(how):
            return bodies.torch.misbehave(torch.tensor(how), torch.from_numpy(x))
    else:
        inputs = [declared("how", "int64", []), declared("x", "float32", [2])]
        node = bodies.nodes.misbehave(["how", "x"], ["a", "b", "c"])
        model = model_of(bodies, [node], inputs, [declared(name, "float32") for name in "abc"])
        session = bodies.session(model, session_options(threads=2))

        def call(how):
            return session.run(None, {"how": np.array(how), "x": x})

    errors = {}
    for how in MISBEHAVIOURS:
        with pytest.raises(Exception) as caught:  # noqa: B017
            call(how)
        errors[how] = str(caught.value)
        assert call(0)[2].tolist() == x.tolist()
    return errors


def test_a_misbehaving_body_fails_only_its_call(bodies):
    code = """
        import json, test_cpp_bodies
        print(json.dumps([test_cpp_bodies.report_misbehaviours(host) for host in ("onnxruntime", "torch")]))
    """
    for errors in json.loads(python(code, timeout=300)):
        for how, message in MISBEHAVIOURS.items():
            assert f"Misbehave: {message}" in errors[str(how)]
