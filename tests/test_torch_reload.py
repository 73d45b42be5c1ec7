"""Loading an edited spec in a running process, and Inductor, whose cache outlives the edit."""

import onnx
import pytest
import torch
from support import write_specs
from torch_cases import Calling, assert_equal, run

import opgen

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")

SPEC = """
    name: Scale
    inputs: {x: "float32[N]"}
    outputs: {y: "float32[N]"}
    compute: y = x * FACTOR
"""
X = torch.ones(2, requires_grad=True)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reloaded")
    return lambda factor: opgen.load(write_specs(folder, "reloaded", SPEC.replace("FACTOR", str(factor))), isa="native")


def value_and_gradient(function):
    y = function(X)
    return [y.tolist(), torch.autograd.grad(y.sum(), X)[0].tolist()]


def test_loading_again_replaces_ops_schemas_and_symbolics(load, tmp_path):
    packages = [load(3), load(2)]
    earlier = packages[1].torch.scale
    packages[1].register_schemas()
    packages[1].torch.register_symbolics()
    assert packages[0].torch.scale(X).tolist() == earlier(X).tolist() == [2, 2]

    for factor, ops in ((factor, load(factor)) for factor in (3, 2)):
        compiled = torch.compile(ops.torch.scale, fullgraph=True, backend="aot_eager")
        for function in (ops.torch.scale, compiled, earlier, torch.ops.reloaded.scale):
            assert value_and_gradient(function) == [[factor] * 2] * 2
        torch.onnx.export(Calling(earlier), ([X],), tmp_path / "model.onnx", dynamo=False)
        assert_equal(run(ops.session(tmp_path / "model.onnx"), [X]), X * factor)
        assert onnx.defs.has("Scale", "test.reloaded")
    ops.torch.unregister_symbolics()
    ops.unregister_schemas()
    assert not onnx.defs.has("Scale", "test.reloaded")


def test_another_folder_cannot_take_a_loaded_name(ops, tmp_path):
    with pytest.raises(opgen.OpgenError, match="the name `opgen_ops` is already loaded"):
        opgen.load(write_specs(tmp_path, "opgen_ops", SPEC.replace("FACTOR", "2")))


def test_inductor_trains_through_an_op_and_forgets_an_edited_one(load, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    # Probing the CPU's vector extensions and precompiling headers would take most of the time.
    options = {"cpp.vec_isa_ok": False, "cpp_cache_precompile_headers": False, "compile_threads": 1}
    for factor in (2, 3):
        torch.compiler.reset()
        compiled = torch.compile(load(factor).torch.scale, fullgraph=True, options=options)
        assert value_and_gradient(compiled) == [[factor] * 2] * 2
