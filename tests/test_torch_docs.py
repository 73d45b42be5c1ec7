"""Runs the listings of the pages on torch and on quantisation, and the Llama example."""

import re
import runpy

import numpy as np
import onnx
import pytest
import torch
from support import ROOT, SPECS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")


def listings(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))


@pytest.fixture
def folder(ops, tmp_path, monkeypatch):
    (tmp_path / "specs").symlink_to(SPECS)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    ops.unregister_schemas()
    ops.torch.unregister_symbolics()


def run_page(page, folder):
    (folder / "page.py").write_text(listings(page, "python"))
    torch.manual_seed(0)
    runpy.run_path(str(folder / "page.py"))


def test_the_torch_page(folder):
    (folder / "external").mkdir()
    (folder / "external" / "opgen.yaml").write_text("name: torch_page\n")
    (folder / "external" / "fast_gelu.yaml").write_text(listings("torch.md", "yaml"))
    run_page("torch.md", folder)
    assert [node.op_type for node in onnx.load("plain.onnx").graph.node] == ["SwiGlu"]


def test_the_quantisation_page(ops, folder):
    run_page("quantisation.md", folder)
    feed = {"x": np.random.default_rng(1).normal(size=(16, 32)).astype(np.float32)}
    for name, op_type in (("norm", "RmsNorm"), ("segments", "SegmentSum")):
        (expected,) = ops.session(f"{name}.onnx").run(None, feed)
        for way in ("dynamic", "static"):
            model = onnx.load(f"{name}.{way}.onnx")
            assert op_type in [node.op_type for node in model.graph.node]
            assert [each.data_type for each in model.graph.initializer if len(each.dims) == 2] == [
                onnx.TensorProto.INT8
            ] * 2
            (found,) = ops.session(model).run(None, feed)
            assert 0 < np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected), (name, way)


def test_the_llama_block(capsys):
    runpy.run_path(str(ROOT / "docs" / "examples" / "llama_block.py"), run_name="__main__")
    assert "ONNX Runtime matches the plain torch block at shape [3, 11, 64]" in capsys.readouterr().out
