"""`opgen profile` and `opgen compare`, and the faults that they share with `opgen fuse`."""

import json

import numpy as np
import pytest
from fusing.examples import WIDTH, layers, parsed, saved

from opgen.cli import main
from opgen.commands import compare

SHAPE = "--shape batch=1,length=8"
SHIFTED = "g (float[4] x) => ({kind}[] {name}) <float by = {{{by}}}> {{ s = Add(x, by) {name} = {last}(s) }}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(compare, "_SECONDS", 0)
    content = saved(layers(1), tmp_path / "m.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(content[: len(content) // 2])
    saved(layers(1), tmp_path / "lost.onnx", save_as_external_data=True, location="gone.bin")
    (tmp_path / "gone.bin").unlink()
    saved(parsed("g (float[2] x) => (float[2] y) { y = Nonesuch(x) }"), tmp_path / "unknown.onnx")
    saved(parsed("g (float[n] a, float[m] b) => (float[] y) { y = Add(a, b) }"), tmp_path / "add.onnx")
    x = np.zeros((1, 2, WIDTH), np.float32)
    for name, arrays in {"other": {"x": x}, "none": {}, "wide": {"x0": x.astype(float)}, "flat": {"x0": x[0]}}.items():
        np.savez(tmp_path / f"{name}.npz", **arrays)
    np.save(tmp_path / "plain.npy", x)


@pytest.mark.parametrize("command", ["fuse {0} -o out", "profile {0}", "compare {0} {0}"])
@pytest.mark.parametrize(
    ("model", "feed", "words"),
    [
        ("cut.onnx", SHAPE, "is truncated"),
        ("absent.onnx", SHAPE, "No such file"),
        ("lost.onnx", SHAPE, "'gone.bin', which is missing"),
        ("unknown.onnx", "", "Nonesuch"),
        ("add.onnx", "--shape n=2,m=3", "does not run on this feed"),
        ("m.onnx", "--shape batch=1", "no size is given for 'length'"),
        ("m.onnx", "--shape batch=1,lenght=8", "did you mean `length`"),
        ("m.onnx", "--shape batch=-1", "not a name and a size"),
        ("m.onnx", "--inputs other.npz", "'x', which is no input"),
        ("m.onnx", "--inputs none.npz", "no array for the model's input 'x0'"),
        ("m.onnx", "--inputs wide.npz", "is float64, but the model takes float32"),
        ("m.onnx", "--inputs flat.npz", "has the shape [2, 384]"),
        ("m.onnx", "--inputs plain.npy", "not a file of named arrays"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(tmp_path, capsys, command, model, feed, words):
    assert main(f"{command.format(model)} {feed}".split()) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["fuse model.onnx -o .", "profile model.onnx --json model.onnx"])
def test_the_model_is_never_overwritten(tmp_path, capsys, command):
    content = saved(layers(1), tmp_path / "model.onnx").read_bytes()
    assert main(f"{command} {SHAPE}".split()) == 1
    assert "never changed" in capsys.readouterr().err
    assert (tmp_path / "model.onnx").read_bytes() == content


def test_profile_gives_shares_and_leaves_weights_out_of_reach(tmp_path, capsys):
    assert main(["profile", "m.onnx", "--shape", "batch=1,length=256", "--json", "p.json"]) == 0
    assert "could reach" in capsys.readouterr().out
    found = json.loads((tmp_path / "p.json").read_text())
    shares = {each["op_type"]: each["share"] for each in found["op_types"]}
    assert sum(shares.values()) == pytest.approx(1) == sum(each["share"] for each in found["nodes"])
    assert found["reachable_share"] == pytest.approx(1 - shares["MatMul"])


@pytest.mark.parametrize(
    ("change", "flags", "status", "words"),
    [
        ({}, "", 0, "the largest difference is 0"),
        ({"by": 1.01}, "", 1, "4 of 4 values differ"),
        ({"by": 1.01}, "--atol 0.02", 0, "the largest difference is 0.01"),
        ({"by": 1.00001}, "", 0, "agree"),
        ({"by": 1.00001}, "--atol 0 --rtol 0", 1, "differ"),
        ({"by": -99, "last": "Sqrt"}, "--atol 1e9", 1, "the largest difference is inf"),
        ({"name": "z"}, "", 1, "only the first model has it"),
        ({"last": "ReduceSum"}, "", 1, "float32[4] in one, and float32[1] in the other"),
        ({"last": "Cast <to = 11>", "kind": "double"}, "", 1, "float64[4] in the other"),
    ],
)
def test_compare_judges_values_names_shapes_and_dtypes(tmp_path, capsys, change, flags, status, words):
    plain = {"kind": "float", "name": "y", "by": 1, "last": "Identity"}
    for name, settings in (("a", plain), ("b", plain | change)):
        saved(parsed(SHIFTED.format(**settings)), tmp_path / f"{name}.onnx")
    assert main(f"compare a.onnx b.onnx --json c.json {flags}".split()) == status
    assert words in capsys.readouterr().out
    assert json.loads((tmp_path / "c.json").read_text())["agree"] is (status == 0)
