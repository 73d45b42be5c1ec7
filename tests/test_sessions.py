"""`ops.session`: shared options, ONNX Runtime's own domains, names that it mistakes, and functions."""

import os
import shutil

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support import opgen_command, python, twofold, write_specs
from wrappers import variants

import opgen
from opgen.runtime.python.sessions.mistaken_names import MISTAKEN_NAMES
from opgen.verify.subject import session_options

X = np.float32([[1, -2], [3, 4]])
FOLDER_SETTING = "session.model_external_initializers_file_folder_path"
NAMES = ["Identity", "Shape", "Expand", "Constant", "Unsqueeze", "Cast"]


def parsed(body, imports="", functions="", signature="(float[2, 2] x) => (float[2, 2] y)"):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18{imports}]> g {signature} {{ {body} }} {functions}'
    )


def result(session):
    return session.run(None, {"x": X})[0]


def silu(x):
    return x / (1 + np.exp(-x))


@pytest.fixture(scope="module")
def contrib_specs(tmp_path_factory):
    specs = [twofold(), twofold("Doubled", "domain: com.microsoft\nversion: 2\n")]
    return write_specs(tmp_path_factory.mktemp("contrib"), "contrib", "---\n".join(specs))


@pytest.fixture(scope="module")
def contrib(contrib_specs):
    return opgen.load(contrib_specs)


@pytest.fixture(scope="module")
def named_specs(tmp_path_factory):
    body = "inputs: {x: float32}\noutputs: {y: float32}\ncpp: for (int i = 0; i < x.size(); ++i) y(i) = 2 * x(i);\n"
    specs = [f"name: {name}\n{body}" for name in [*NAMES, "Relu"]]
    return write_specs(tmp_path_factory.mktemp("named"), "named", "---\n".join(specs))


@pytest.fixture(scope="module")
def named(named_specs):
    return opgen.load(named_specs)


def with_weights(folder, body, scale):
    model = parsed(body)
    model.graph.initializer.append(numpy_helper.from_array(np.eye(2, dtype="float32") * scale, "w"))
    folder.mkdir()
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    return folder / "model.onnx"


FUSABLE = "m = MatMul(x, w) s = Sigmoid(m) y = Mul(m, s)"


def test_each_model_on_shared_options_has_its_own_weights(contrib, tmp_path):
    first, second = with_weights(tmp_path / "a", FUSABLE, 2), with_weights(tmp_path / "b", "y = MatMul(x, w)", 5)
    options = session_options()
    for _ in range(2):
        session = contrib.session(first, options)
        np.testing.assert_allclose(result(session), silu(2 * X), rtol=1e-5)
        np.testing.assert_array_equal(result(contrib.session(second, options)), 5 * X)
        np.testing.assert_array_equal(result(onnxruntime.InferenceSession(second, options)), 5 * X)
    session.set_providers(["CPUExecutionProvider"])
    np.testing.assert_allclose(result(session), silu(2 * X), rtol=1e-5)
    with pytest.raises(RuntimeError):
        options.get_session_config_entry(FOLDER_SETTING)
    assert sorted(os.listdir(first.parent)) == ["model.onnx", "weights"]


def test_weights_are_found_through_a_hubs_links(contrib, tmp_path):
    real = with_weights(tmp_path / "blobs", FUSABLE, 2).parent
    (tmp_path / "snapshot").mkdir()
    for name, blob in [("model.onnx", "1f"), ("weights", "2e")]:
        (tmp_path / "snapshot" / name).symlink_to((real / name).rename(real / blob))
    session = contrib.session(tmp_path / "snapshot" / "model.onnx", session_options())
    np.testing.assert_allclose(result(session), silu(2 * X), rtol=1e-5)


def test_weights_are_found_in_a_read_only_folder(contrib, tmp_path, monkeypatch):
    path = with_weights(tmp_path / "a", FUSABLE, 2)
    # Permissions do not bind root, as whom tests may run.
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    before = path.parent.stat().st_mtime_ns
    np.testing.assert_allclose(result(contrib.session(path)), silu(2 * X), rtol=1e-5)
    with pytest.warns(UserWarning, match="read-only"):
        np.testing.assert_allclose(result(contrib.session(path, session_options())), silu(2 * X), rtol=1e-5)
    assert path.parent.stat().st_mtime_ns == before


def test_options_serve_several_packages_and_a_clash_names_both(contrib, named, ops):
    options = session_options()
    contrib.session(parsed("y = Neg(x)"), options)
    both = "a = test.contrib.Twofold(x) b = test.named.Identity(a) c = Abs(b) s = Sigmoid(c) y = Mul(c, s)"
    for package in (named, contrib):
        session = package.session(parsed(both, ', "test.contrib": 1, "test.named": 1'), options)
        np.testing.assert_allclose(result(session), silu(4 * abs(X)), rtol=1e-4)
    with pytest.raises(Exception, match=r"opgen_ops: .* 'com.microsoft', from another library \(contrib"):
        ops.session(parsed("y = Neg(x)"), options)


def _convolution(body, dtype):
    model = parsed(body, signature=f"({dtype}[1, 16, 8, 8] x) => ({dtype}[1, 16, 8, 8] y)")
    weights = np.random.default_rng(0).integers(0, 9, (16, 16, 1, 1)).astype("float32" if dtype == "float" else dtype)
    constants = {"w": weights, "s": np.float32(0.1), "z": np.uint8(3)}
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    return model, np.arange(1024).reshape(1, 16, 8, 8).astype(weights.dtype)


REWRITTEN = {
    "QLinearConv": _convolution("y = QLinearConv(x, s, z, w, s, z, s, z)", "uint8"),
    "QLinearAdd": _convolution("a = DequantizeLinear(x, s, z) b = Add(a, a) y = QuantizeLinear(b, s, z)", "uint8"),
    "FusedConv": _convolution("c = Conv(x, w) y = Relu(c)", "float"),
    "FusedMatMul": (parsed("t = Transpose(x) y = MatMul(t, x)"), X),
    "QuickGelu": (parsed("s = Sigmoid(x) y = Mul(x, s)"), X),
}


@pytest.mark.parametrize("case", REWRITTEN)
def test_a_model_without_custom_ops_loads_as_without_the_library(ops, tmp_path, case):
    model, x = REWRITTEN[case]
    onnx.save(model, tmp_path / "m.onnx")
    expected = onnxruntime.InferenceSession(tmp_path / "m.onnx", session_options()).run(None, {"x": x})
    used = session_options()
    ops.session(parsed("y = com.microsoft.SoftmaxGrad(x, x)", ', "com.microsoft": 1'), used)
    for source in (model, model.SerializeToString(), tmp_path / "m.onnx"):
        for options in (None, session_options(), used):
            np.testing.assert_array_equal(ops.session(source, options).run(None, {"x": x}), expected)


@pytest.mark.parametrize("imports", ["", ', "com.microsoft": 1', ', "com.microsoft": 2'])
def test_an_op_with_a_later_version_runs_beside_the_runtimes_fusions(contrib, imports):
    model = parsed("d = com.microsoft.Doubled(x) s = Sigmoid(d) y = Mul(d, s)", imports)
    np.testing.assert_allclose(result(contrib.session(model)), silu(2 * X), rtol=1e-5)


def test_a_later_version_is_warned_of_and_mended(contrib_specs, contrib, tmp_path):
    assert ("com.microsoft", 1) in {(each.domain, each.version) for each in contrib.opset_imports()}
    assert "warning: this op gets version 1" in opgen_command("generate", contrib_specs, "-o", tmp_path / "g").stderr
    onnx.save(parsed("y = com.microsoft.Doubled(x)", ', "com.microsoft": 2'), tmp_path / "m.onnx")
    arguments = ["check", tmp_path / "m.onnx", "--specs", contrib_specs]
    checked, fixed = opgen_command(*arguments), opgen_command(*arguments, "--fix", "-o", tmp_path / "f.onnx")
    assert (checked.returncode, fixed.returncode, fixed.stderr) == (0, 0, "")
    assert "at opset 2 of `com.microsoft`, a plain session" in checked.stderr


def test_a_model_in_the_runtimes_own_format_is_left_alone(contrib, tmp_path):
    options = session_options()
    options.optimized_model_filepath = str(tmp_path / "m.ort")
    onnxruntime.InferenceSession(REWRITTEN["QuickGelu"][0].SerializeToString(), options)
    np.testing.assert_allclose(result(contrib.session(tmp_path / "m.ort", session_options())), silu(X), rtol=1e-5)


@pytest.mark.parametrize("content", [None, b"", b"not a model", b"\x3a\x02\x0a\x7f"])
def test_a_bad_file_is_for_the_runtime_to_report(contrib, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        contrib.session(tmp_path / "bad.onnx", session_options())


def run_named(specs):
    named = opgen.load(specs)
    for name in [*NAMES, "Relu"]:
        for model in variants(parsed(f"a = Neg(x) b = test.named.{name}(a) y = Neg(b)", ', "test.named": 1')).values():
            for each in (model, model.SerializeToString()):
                np.testing.assert_array_equal(result(named.session(each, session_options())), 2 * X, name)


def test_an_op_with_a_name_that_the_runtime_mistakes_gives_its_own_result(named, named_specs):
    python("import sys, test_sessions; test_sessions.run_named(sys.argv[1])", named_specs)


def test_relu_keeps_its_own_math_in_a_quantized_model(named, named_specs, tmp_path):
    """The runtime drops a Relu before a QuantizeLinear whose zero point is the lowest value."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "test.named": 1]>
        g (uint8[1,1,1,2] x) => (uint8[1,1,1,2] y) <float s = {1}, uint8 z = {0}, uint8[1,1,1,1] W = {3}> {
            a = DequantizeLinear(x, s, z)  w = DequantizeLinear(W, s, z)  b = Conv(a, w)
            c = test.named.Relu(b)  y = QuantizeLinear(c, s, z) }""")
    (found,) = named.session(model).run(None, {"x": np.uint8([[[[1, 2]]]])})
    assert found.ravel().tolist() == [6, 12]
    onnx.save(model, tmp_path / "m.onnx")
    checked = opgen_command("check", tmp_path / "m.onnx", "--specs", named_specs)
    assert "`test.named::Relu` for ONNX Runtime's own" in checked.stderr


def test_such_a_name_is_warned_of_and_a_harmless_one_is_not(named_specs, tmp_path):
    assert set(NAMES) <= set(MISTAKEN_NAMES)
    warnings = opgen_command("generate", named_specs, "-o", tmp_path / "generated").stderr
    assert "ops.yaml:1:7: warning: ONNX Runtime can take this op for its own `Identity`" in warnings
    assert warnings.count("warning:") == len(NAMES) and "Relu" not in warnings
    model = parsed("a = test.named.Expand(x) b = Identity(a) y = test.named.Relu(b)", ', "test.named": 1')
    onnx.save(model, tmp_path / "m.onnx")
    checked = opgen_command("check", tmp_path / "m.onnx", "--specs", named_specs)
    assert (checked.returncode, checked.stderr.count("warning:")) == (0, 1)
    assert "`test.named::Expand` for ONNX Runtime's own" in checked.stderr


def test_an_external_op_with_such_a_name_is_refused(tmp_path):
    spec = "name: Identity\nexternal: true\ninputs: {x: float32}\noutputs: {y: float32}\n"
    package = opgen.load(write_specs(tmp_path, "foreign", spec))
    with pytest.raises(ValueError, match="can take test.foreign::Identity for its own"):
        package.session(parsed("y = test.foreign.Identity(x)", ', "test.foreign": 1'))


FUNCTIONS = """
<domain: "local", opset_import: ["": 18, "test.contrib": 1]>
Inner <slope: float = 0.5> (a, unused) => (b, same, again) {
    t = LeakyRelu <alpha: float = @slope> (a)
    b = test.contrib.Twofold(t)
    same = Identity(a)
    again = Neg(b)
}
<domain: "local", opset_import: ["": 18, "local": 1]>
Outer <k> (a) => (b) {
    t, u = local.Inner <slope: float = @k> (a)
    b = Add(t, u)
}
"""


def _inner(x, slope):
    return 2 * np.where(x > 0, x, np.float32(slope) * x)


def test_functions_keep_their_meaning_without_onnx(contrib, tmp_path):
    body = "t = local.Outer <k = 0.25> (x) a = local.Outer(t) b, c, d = local.Inner(a, x) y = Sub(c, d)"
    onnx.save(parsed(body, ', "local": 1', FUNCTIONS), tmp_path / "m.onnx")
    shutil.copytree(contrib.__path__[0], tmp_path / "contrib")
    code = """
        import sys
        sys.modules["onnx"] = None
        import contrib, numpy
        print(*contrib.session("m.onnx").run(None, {"x": numpy.float32([[1, -2], [3, 4]])})[0].flat)
    """
    t = _inner(X, 0.25) + X
    a = _inner(t, 0.5) + t
    assert list(map(float, python(code, cwd=tmp_path).split())) == list((a + _inner(a, 0.5)).flat)


def test_check_says_that_a_plain_session_needs_the_fix(contrib, contrib_specs, tmp_path):
    function = '<domain: "local", opset_import: ["test.contrib": 1]> F (a) => (b) { b = test.contrib.Twofold(a) }'
    onnx.save(parsed("t = local.F(x) y = Neg(t)", ', "local": 1', function), tmp_path / "m.onnx")
    arguments = ["check", tmp_path / "m.onnx", "--specs", contrib_specs]
    checked = opgen_command(*arguments)
    assert checked.returncode == 0 and "function `F`, so a plain session may not load" in checked.stderr
    assert opgen_command(*arguments, "--fix", "-o", tmp_path / "fixed.onnx").stderr == ""
    options = session_options()
    options.register_custom_ops_library(contrib.library_path())
    with pytest.raises(Exception, match="type inference failed"):
        onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
    np.testing.assert_array_equal(result(onnxruntime.InferenceSession(tmp_path / "fixed.onnx", options)), -2 * X)
    np.testing.assert_array_equal(result(contrib.session(tmp_path / "m.onnx")), -2 * X)


def test_a_function_may_return_its_input_or_one_value_twice(contrib):
    nodes = [helper.make_node("Twofold", ["a"], ["b"], domain="test.contrib")]
    model = parsed("p, q, r = local.F(x) y = Sum(p, q, r)", ', "local": 1')
    model.functions.append(helper.make_function("local", "F", ["a"], ["b", "a", "b"], nodes, contrib.opset_imports()))
    np.testing.assert_array_equal(result(contrib.session(model)), 5 * X)
