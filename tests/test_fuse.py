"""`opgen fuse`, from the command line to a session."""

import os
import signal

import numpy as np
import onnx
import onnxruntime
import pytest
from fusing.batches import plain_session
from fusing.examples import WIDTH, layers, parsed, saved
from markdown_it import MarkdownIt
from onnx import helper
from support import SPECS, opgen_command, python
from test_build import start

import opgen
from opgen.cli import main

SHAPE = ("--shape", "batch=1,length=64")
HOSTILE = "a\"b'c`|*/ <b>x</b>\n# {{7*7}} $(x) é: -"


def fuse(model, folder, *flags):
    result = opgen_command("fuse", model, "-o", folder, *flags)
    assert result.returncode == 0, result.stderr
    assert result.stdout == (folder / "report.md").read_text(encoding="utf-8")
    return result.stdout


def session_of(folder):
    return opgen.load(folder / "specs", isa="native").session(folder / "model.onnx")


def op_types(folder):
    return [node.op_type for node in onnx.load(folder / "model.onnx", load_external_data=False).graph.node]


def check_same(model, folder, *shapes):
    before, after = plain_session(model), session_of(folder)
    for shape in shapes:
        feed = {before.get_inputs()[0].name: np.random.default_rng(0).standard_normal(shape, np.float32)}
        np.testing.assert_allclose(after.run(None, feed)[0], before.run(None, feed)[0], atol=1e-5, strict=True)


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    """Most of its time is in a chain of light nodes, which any machine runs faster as one."""
    folder = tmp_path_factory.mktemp("timed")
    steps = "".join(f"a{at} = Mul(x{at}, x0) x{at + 1} = Add(a{at}, x0) " for at in range(12))
    model = parsed(
        f"g (float[batch, length, {WIDTH}] x0) => (float[batch, length, {WIDTH}] y) {{ {steps} y = Tanh(x12) }}"
    )
    model.doc_string, model.producer_name = "Some words.", "someone"
    helper.set_model_props(model, {"licence": "none"})
    before = saved(model, folder / "model.onnx").read_bytes()
    report = fuse(folder / "model.onnx", folder / "out", *SHAPE)
    assert (folder / "model.onnx").read_bytes() == before
    return model, folder, report


def test_the_new_model_has_the_old_ones_ends_and_values(timed):
    model, folder, report = timed
    fused = onnx.load(folder / "out" / "model.onnx")
    assert len(fused.graph.node) == 1
    assert "Kept: it is faster" in report
    for name in ("doc_string", "producer_name", "metadata_props"):
        assert getattr(fused, name) == getattr(model, name)
    assert (fused.graph.input, fused.graph.output) == (model.graph.input, model.graph.output)
    check_same(model, folder / "out", (3, 5, WIDTH), (1, 1, WIDTH), (2, 0, WIDTH))


def test_compare_finds_the_specs_and_agrees(timed):
    _, folder, _ = timed
    result = opgen_command("compare", folder / "model.onnx", folder / "out" / "model.onnx", *SHAPE)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "the models agree")


def test_an_edited_spec_stops_the_run_unless_it_is_forced(timed, capsys):
    _, folder, _ = timed
    [spec] = (each for each in (folder / "out" / "specs").glob("*.yaml") if each.name != "opgen.yaml")
    spec.write_text(edited := (written := spec.read_text()) + "# Mine.\n")
    assert main(["fuse", str(folder / "model.onnx"), "-o", str(folder / "out"), *SHAPE]) == 1
    assert "edited by hand" in capsys.readouterr().err
    assert spec.read_text() == edited
    fuse(folder / "model.onnx", folder / "out", *SHAPE, "--force", "--all")
    assert spec.read_text() == written


def test_a_model_that_cannot_gain_is_copied_with_an_empty_project(tmp_path):
    path = saved(parsed("g (float[2, 3] x) => (float[2, 3] y) { y = Hardmax(x) }"), tmp_path / "model.onnx")
    assert "No group was kept" in fuse(path, tmp_path / "out")
    assert onnx.load(tmp_path / "out" / "model.onnx") == onnx.load(path)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(opgen.load(tmp_path / "out" / "specs", isa="native").library_path())
    onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx", options)
    assert opgen_command("test", tmp_path / "out" / "specs", "--isa", "native").returncode == 0


def test_external_weights_hostile_names_and_a_subgraph(tmp_path):
    model = layers(2)
    nodes = {node.output[0]: node for node in model.graph.node}
    for node in model.graph.node:
        node.name = f"/{HOSTILE}/{node.output[0]}"
        node.input[:] = [HOSTILE if name == "gain0" else name for name in node.input]
    next(each for each in model.graph.initializer if each.name == "gain0").name = HOSTILE
    # The branch reads a value from the middle of a group.
    branch = parsed(
        f"g () => (float[batch, length, {WIDTH}] inner) {{ inner = Neg({nodes['unit1'].output[0]}) }}"
    ).graph
    model.graph.node.append(
        helper.make_node("Constant", [], ["yes"], value=onnx.numpy_helper.from_array(np.array(True)))
    )
    model.graph.node.append(helper.make_node("If", ["yes"], ["chosen"], then_branch=branch, else_branch=branch))
    model.graph.output.insert(0, helper.make_tensor_value_info("chosen", onnx.TensorProto.FLOAT, None))
    whole = onnx.ModelProto.FromString(model.SerializeToString())
    path = saved(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    report = fuse(path, folder := tmp_path / "a b" / "Out é", *SHAPE, "--all")
    (folder / "weights.bin").write_bytes(b"An earlier model's.")
    assert fuse(path, folder, *SHAPE, "--all") == report
    assert (folder / "weights.bin").read_bytes() == (tmp_path / "weights.bin").read_bytes()
    assert not {"MatMul", "Sigmoid", "Sqrt"}.intersection(op_types(folder))
    check_same(whole, folder, (2, 3, WIDTH))
    html = MarkdownIt().enable("table").render(report)
    assert "<b>" not in html
    assert html.count("<h1>") == 1
    assert opgen_command("test", folder / "specs", "--isa", "native", "-k", "Mean").returncode == 0


def test_an_assumption_is_reported_and_the_kernel_refuses_what_breaks_it(tmp_path):
    model = parsed("g (float[n] a, float[m] b) => (float[] y) { s = Add(a, b) y = Tanh(s) }")
    report = fuse(saved(model, tmp_path / "model.onnx"), tmp_path / "out", "--shape", "n=5,m=5", "--all")
    assert "assumes that the sizes m and n are equal" in report
    session, a = session_of(tmp_path / "out"), np.ones(7, np.float32)
    np.testing.assert_allclose(session.run(None, {"a": a, "b": a})[0], np.tanh(a + a), rtol=1e-6)
    with pytest.raises(Exception, match="axis 0 must be"):
        session.run(None, {"a": a, "b": a[:1]})


def test_the_users_ops_are_copied_and_a_fused_model_can_be_fused_again(tmp_path):
    path = saved(model := layers(2), tmp_path / "model.onnx")
    report = fuse(path, first := tmp_path / "a" / "out", *SHAPE, "--specs", SPECS, "--only-specs")
    assert op_types(first).count("RmsNorm") == 2
    assert "- Snake:" in report
    fuse(first / "model.onnx", second := tmp_path / "b" / "out", *SHAPE, "--specs", first / "specs", "--all")
    assert op_types(second).count("RmsNorm") == 2
    assert "MatMul" not in op_types(second)
    for folder in (first, second):
        check_same(model, folder, (2, 3, WIDTH))


def test_an_interrupted_run_leaves_no_model(tmp_path):
    path = saved(layers(2), tmp_path / "model.onnx")
    with start("-m", "opgen", "fuse", path, "-o", "out", *SHAPE, cwd=tmp_path) as process:
        assert any(line.startswith("Compiling") for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert not (tmp_path / "out").exists()


def test_a_group_that_gives_wrong_values_is_dropped(tmp_path):
    code = """
        import sys
        from opgen.cli import main
        from opgen.fusion.rules import pointwise
        pointwise._FORMULAS["Tanh"] = "tanh(x) * 1.01"
        sys.exit(main(["fuse", sys.argv[1], "-o", sys.argv[2], "--all"]))
    """
    path = saved(parsed("g (float[9] x) => (float[9] y) { y = Tanh(x) }"), tmp_path / "model.onnx")
    assert "Dropped: its results are not the nodes'" in python(code, path, tmp_path / "out")
    assert op_types(tmp_path / "out") == ["Tanh"]
