"""`opgen check` and `opgen.register_runtime_schemas`."""

import contextlib
import io
import multiprocessing
import re
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support import SPECS, declared, model_of, opgen_command, python

from opgen.cli import main
from opgen.verify.subject import session_options


def node(op, inputs, outputs, **options):
    return helper.make_node(op, inputs.split(), outputs.split(), **options)


def norm(inputs="x w", outputs="y", **options):
    return node("RmsNorm", inputs, outputs, **{"domain": "ai.opgen", **options})


def floats(name, *shape):
    return declared(name, "float32", list(shape))


def model(*nodes, inputs=(), outputs=None, opsets=None, ir=10, functions=(), **graph_options):
    inputs = [floats("x", "batch", 4), floats("w", 4), *inputs]
    graph = helper.make_graph(nodes, "test", inputs, outputs or [floats("y", "batch", 4)], **graph_options)
    imports = [helper.make_opsetid(*entry) for entry in ({"": 20, "ai.opgen": 1} if opsets is None else opsets).items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=ir, functions=functions)


def branching(then, **options):
    branches = {
        "then_branch": helper.make_graph(then, "then", [], [helper.make_empty_tensor_value_info("a")]),
        "else_branch": helper.make_graph([node("Relu", "x", "b")], "else", [], [floats("b", "batch", 4)]),
    }
    return model(node("If", "c", "y", name="fork", **branches), inputs=[declared("c", "bool", [])], **options)


def calling(body, opsets=None, **attributes):
    imports = [helper.make_opsetid(*entry) for entry in (opsets or {"": 20, "ai.opgen": 1}).items()]
    function = helper.make_function("local", "Block", ["x", "w"], ["y"], body, imports, ["eps"])
    call = node("Block", "x w", "y", domain="local", **attributes)
    return model(call, functions=[function], opsets={"": 20, "ai.opgen": 1, "local": 1})


def forwarding_epsilon():
    inner = norm(name="inner")
    inner.attribute.add(name="epsilon", ref_attr_name="eps", type=onnx.AttributeProto.FLOAT)
    return [inner]


def _run_main(arguments, pipe):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(arguments)
    pipe.send(SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue()))


@pytest.fixture
def check(tmp_path):
    """The command changes onnx's registry, so each run has a process, forked from one that has done the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "opgen.commands.check"])

    def run(proto, *options):
        path = tmp_path / "model.onnx"
        if proto is not None:
            path.write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
        ours, theirs = context.Pipe()
        arguments = ["check", *map(str, [path, "--specs", SPECS, *options])]
        process = context.Process(target=_run_main, args=(arguments, theirs))
        process.start()
        theirs.close()
        try:
            assert ours.poll(120)
            return ours.recv()
        finally:
            process.kill()
            process.join()

    return run


FAULTY = {
    "op": (
        model(node("RmsNrom", "x w", "y", domain="ai.opgen", name="n")),
        "node 'n'",
        "did you mean `ai.opgen::RmsNorm`",
    ),
    "standard op": (model(node("Rellu", "x", "y")), "unknown op `Rellu`", "did you mean `Relu`"),
    "domain": (model(node("FastGelu", "x", "y")), "did you mean `com.microsoft::FastGelu`"),
    "later op": (model(node("Mish", "x", "y"), opsets={"": 13}), "`Mish` needs opset 18"),
    "removed op": (model(node("Affine", "x", "y")), "`Affine` was removed"),
    "attribute": (model(norm(epsilom=0.1)), "unknown attribute `epsilom`", "did you mean `epsilon`"),
    "attribute type": (model(norm(epsilon=1)), "`epsilon` must have type float, but has type int"),
    "attribute range": (model(norm(epsilon=-1.0)), "'epsilon' must be at least 0"),
    "required attribute": (model(node("Cast", "x", "y")), "attribute `to` (int) is required"),
    "import": (model(norm(), opsets={"": 20}), "no opset import for the domain `ai.opgen`", "--fix"),
    "dtype": (
        model(norm("i w"), inputs=[declared("i", "int32", [2, 4])]),
        "must be one of float32, float64, float16, bfloat16, but is int32",
        "Cast to float32",
    ),
    "mixed dtypes": (model(norm("x d"), inputs=[declared("d", "float64", [4])]), "must be float32, as `x` is"),
    "dtype behind a runtime op": (
        model(
            node("Gelu", "d", "g", domain="com.microsoft"),
            node("Add", "x g", "y"),
            inputs=[declared("d", "float64", [4])],
            opsets={"": 20, "com.microsoft": 1},
        ),
        "(the value 'g') must be float32",
    ),
    "size": (model(norm("x v"), inputs=[floats("v", 5)]), "axis 0 must be D = 4"),
    "size behind a spec op": (
        model(norm(outputs="t"), node("Add", "t v", "y", name="add"), inputs=[floats("v", 5)]),
        "node 'add'",
        "'t' is float32[batch, 4]",
    ),
    "declared shape": (model(norm(), outputs=[floats("y", "batch", 7)]), "declares float32[batch, 7]"),
    "missing input": (model(norm("x")), "input `weight` is required"),
    "extra input": (model(norm("x w w w")), "at most 3 inputs"),
    "dangling": (model(norm("x ww")), "'ww', which nothing makes", "did you mean `w`"),
    "order": (model(node("Relu", "t", "y"), norm(outputs="t")), "before that is made"),
    "node name": (model(norm(outputs="t", name="n"), node("Relu", "t", "y", name="n")), "2 nodes have this name"),
    "output": (model(norm(outputs="t")), "output 'y': no node makes it"),
    "ir": (model(norm(), ir=99), "IR version 99 is too new", "model.ir_version = "),
    "opset": (model(norm(), opsets={"": 90, "ai.opgen": 1}), "opset 90 of the default domain is too new"),
    "subgraph": (
        branching([norm(outputs="a", name="n", eps=1.0)]),
        "node 'n' (RmsNorm) in `then_branch` of node 'fork'",
    ),
    "function": (calling([norm(name="n", eps=1.0)]), "node 'n' (RmsNorm) in function `local::Block`"),
    "function's import": (calling([norm()], {"": 20}), "function `local::Block` has no opset import"),
    "passed attribute": (calling(forwarding_epsilon(), eps=-1.0), "node 'inner'", "must be at least 0"),
    "recursion": (calling([node("Block", "x w", "y", domain="local")], {"local": 1}), "calls itself"),
    "tensor data": (model(norm(), initializer=[onnx.TensorProto(name="empty", data_type=1, dims=[2])]), "empty"),
}


@pytest.mark.parametrize("case", FAULTY)
def test_a_fault_is_reported_once_with_its_fix(check, case):
    proto, *expected = FAULTY[case]
    result = check(proto)
    assert (result.status, result.err.count(": error: ")) == (1, 1), result.err
    assert all(words in result.err for words in expected), result.err


SOUND = [
    model(norm()),
    branching([norm(outputs="a")]),
    calling(forwarding_epsilon(), eps=0.5),
    calling(forwarding_epsilon()),
    model(node("Add", "v w", "y"), inputs=[floats("v", -1, -1)]),
]


@pytest.mark.parametrize("proto", SOUND)
def test_a_sound_model_passes(check, proto):
    result = check(proto)
    assert (result.status, result.err) == (0, "")


def test_all_problems_are_listed(check):
    result = check(model(norm("x", "a", name="one", eps=1.0), node("Nope", "a", "b"), node("Relu", "b", "y", alpha=1)))
    assert result.err.count(": error: ") == 4
    assert "4 problems" in result.out


def test_the_advised_versions_are_the_runtimes_limits(check):
    advice = check(model(node("Relu", "x", "y"), ir=99, opsets={"": 99})).err
    ir, opset = (int(re.search(pattern, advice)[1]) for pattern in (r"ir_version = (\d+)", r"at opset (\d+)"))

    def load(ir, opset):
        proto = model(node("Relu", "x", "y"), ir=ir, opsets={"": opset})
        onnxruntime.InferenceSession(proto.SerializeToString(), session_options())

    load(ir, opset)
    for versions in ((ir + 1, opset), (ir, opset + 1)):
        with pytest.raises(Exception, match="IR version|[Oo]pset"):
            load(*versions)


@pytest.mark.parametrize(
    "content",
    [None, b"", b"not a model\n" * 9, model(norm()).SerializeToString()[:60], bytes(range(256))]
    + [model(norm()).SerializeToString().replace(b"RmsNorm", b"Rms\xff\xferm")],
)
def test_a_bad_file_gets_one_line(check, content):
    result = check(content)
    assert (result.status, result.out, len(result.err.splitlines())) == (1, "", 1)
    assert "model.onnx" in result.err


def test_memcpy_is_valid_but_not_portable_where_there_are_no_specs(tmp_path):
    onnx.save(model(node("MemcpyFromHost", "x", "y"), opsets={"": 13}), tmp_path / "m.onnx")
    result = opgen_command("check", "m.onnx", cwd=tmp_path, env={"CXX": "no-compiler"})
    assert result.returncode == 0, result.stderr
    assert "not portable (only ONNX Runtime has these ops): MemcpyFromHost (1)" in result.stdout


def test_an_optimised_transformer_passes_unless_it_is_corrupted(check, tmp_path):
    python(
        """
        import torch
        from onnxruntime.transformers.optimizer import optimize_model

        class Block(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.second = torch.nn.LayerNorm(16), torch.nn.LayerNorm(16)
                self.qkv, self.up, self.down = (torch.nn.Linear(*sizes) for sizes in [(16, 48), (16, 32), (32, 16)])

            def forward(self, x):
                q, k, v = self.qkv(self.first(x)).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4).unbind()
                x = x + ((q @ k.transpose(-1, -2) / 8**0.5).softmax(-1) @ v).transpose(1, 2).flatten(2)
                return x + self.down(torch.nn.functional.gelu(self.up(self.second(x))))

        torch.manual_seed(0)
        torch.onnx.export(Block(), torch.randn(2, 5, 16), "plain.onnx", opset_version=13, dynamo=False)
        optimize_model("plain.onnx", "bert", num_heads=2, hidden_size=16).save_model_to_file("optimised.onnx")
        """,
        cwd=tmp_path,
    )
    optimised = onnx.load(tmp_path / "optimised.onnx")
    with pytest.raises(onnx.checker.ValidationError, match="No Op registered for LayerNormalization"):
        onnx.checker.check_model(optimised)
    result = check(optimised)
    assert result.status == 0, result.err
    assert "LayerNormalization" in result.out.partition("not portable")[2]
    python(
        "import onnx, opgen; opgen.register_runtime_schemas(); onnx.checker.check_model('optimised.onnx', True)",
        cwd=tmp_path,
    )

    corrupted = next(each for each in optimised.graph.node if each.op_type == "LayerNormalization")
    next(each for each in corrupted.attribute if each.name == "epsilon").CopyFrom(helper.make_attribute("epsilon", "x"))
    result = check(optimised)
    assert result.status == 1
    assert f"node '{corrupted.name}'" in result.err
    assert "`epsilon` must have type float" in result.err


def test_runtime_schemas_are_all_added_and_none_is_replaced():
    python("""
        import opgen
        from onnx import defs
        from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

        opgen.register_runtime_schemas()
        opgen.register_runtime_schemas()
        for theirs in get_all_operator_schema():
            ours = defs.get_schema(theirs.name, theirs.since_version, theirs.domain)
            assert ours.since_version == theirs.since_version, theirs.name
            if theirs.domain.startswith("com."):
                for field in ("min_input", "max_input", "min_output", "max_output"):
                    assert getattr(ours, field) == getattr(theirs, field), (theirs.name, field)
                assert ours.attributes.keys() == theirs.attributes.keys()
        assert defs.get_schema("LayerNormalization", 17).has_type_and_shape_inference_function
        assert defs.get_schema("LayerNormalization", 13).attributes["axis"].default_value.i == -1
    """)


def test_softmax_grad_is_built_checked_and_run_beside_built_in_ops(ops, check):
    with pytest.raises(TypeError, match="did you mean 'axis'"):
        ops.nodes.softmax_grad(["dy", "y"], ["dx"], axes=-1)
    nodes = [ops.nodes.softmax_grad(["dy", "y"], ["dx"], axis=-1), node("QuickGelu", "dx", "z", domain="com.microsoft")]
    proto = model_of(ops, nodes, [floats("dy", 1, 2), floats("y", 1, 2)], [floats("dx", 1, 2), floats("z", 1, 2)])
    result = check(proto)
    assert result.status == 0, result.err
    assert "defined by the specs: com.microsoft::SoftmaxGrad (1)" in result.out
    dx, z = ops.session(proto).run(None, {"dy": np.float32([[1, 0]]), "y": np.float32([[0.25, 0.75]])})
    np.testing.assert_allclose(dx, [[0.1875, -0.1875]], rtol=1e-6)
    np.testing.assert_allclose(z, dx / (1 + np.exp(-1.702 * dx)), rtol=1e-5)


def test_a_portable_model_passes(ops, check):
    result = check(ops.portable(model(norm(outputs="t"), norm("t w w", epsilon=0.5))))
    assert (result.status, result.err) == (0, "")
    assert "defined by the specs" not in result.out


def test_fix_moves_imports_and_stores_shapes(ops, check, tmp_path):
    old = model(
        norm(outputs="t", domain=""),
        node("Shape", "t", "s"),
        node("Reshape", "t s", "r"),
        node("Gelu", "r", "y"),
        outputs=[helper.make_empty_tensor_value_info("y")],
        opsets={"": 17},
    )
    assert "--fix" in check(old).err
    result = check(old, "--fix", "-o", tmp_path / "new" / "fixed.onnx")
    assert (result.status, result.err) == (0, "")
    assert (tmp_path / "model.onnx").read_bytes() == old.SerializeToString()
    fixed = onnx.load(tmp_path / "new" / "fixed.onnx")
    assert [each.domain for each in fixed.graph.node] == ["ai.opgen", "", "", "ai.opgen"]
    assert fixed.graph.output[0] == floats("y", "batch", 4)
    assert floats("t", "batch", 4) in fixed.graph.value_info
    onnx.checker.check_model(fixed, full_check=True)
    (y,) = ops.session(fixed).run(None, {"x": np.full((3, 4), 2, "float32"), "w": np.ones(4, "float32")})
    np.testing.assert_allclose(y, np.full((3, 4), 0.841345), rtol=1e-5)


def test_fix_imports_a_runtime_domain_that_the_library_adds_to(ops, check, tmp_path):
    fusable = [norm(outputs="n"), node("Transpose", "n", "t"), node("MatMul", "t x", "y")]
    proto = model(*fusable, outputs=[floats("y", 4, 4)])
    assert "the library has an op in `com.microsoft`" in check(proto).out
    assert "note:" not in check(proto, "--fix", "-o", tmp_path / "fixed.onnx").out
    options = session_options()
    options.register_custom_ops_library(ops.library_path())
    session = onnxruntime.InferenceSession(tmp_path / "fixed.onnx", options)
    (y,) = session.run(None, {"x": np.ones((3, 4), "float32"), "w": np.ones(4, "float32")})
    np.testing.assert_allclose(y, np.full((4, 4), 3), rtol=1e-5)


def test_fix_leaves_a_standard_op_that_a_spec_is_named_after(check, tmp_path):
    assert check(model(node("Gelu", "x", "y")), "--fix", "-o", tmp_path / "fixed.onnx").status == 0
    assert onnx.load(tmp_path / "fixed.onnx").graph.node[0].domain == ""


FIXABLE = [
    branching([norm(outputs="a", domain="")], opsets={"": 20}),
    calling([norm(domain="")], {"": 20}),
    model(node("Squeeze", "v", "y", axes=[0]), inputs=[floats("v", 1, 2, 4)], opsets={}),
]


@pytest.mark.parametrize("proto", FIXABLE)
def test_fix_reaches_subgraphs_functions_and_the_default_domain(check, tmp_path, proto):
    assert check(proto).status == 1
    result = check(proto, "--fix", "-o", tmp_path / "fixed.onnx")
    assert result.status == 0, result.err
    onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)


def test_fix_reports_what_it_cannot_mend(check, tmp_path):
    result = check(model(norm(eps=1.0), opsets={"": 20}), "--fix", "-o", tmp_path / "fixed.onnx")
    assert (result.status, result.err.count(": error: ")) == (1, 1)
    assert "imported opset 1 of the domain `ai.opgen`" in result.out


def test_fix_never_writes_over_the_original(check, tmp_path):
    proto = model(norm(), opsets={"": 20})
    (tmp_path / "link.onnx").symlink_to("model.onnx")
    for output in ("model.onnx", "link.onnx"):
        assert "never changed" in check(proto, "--fix", "-o", tmp_path / output).err
        assert (tmp_path / "model.onnx").read_bytes() == proto.SerializeToString()


def test_external_weights_are_not_read_and_follow_a_fixed_copy(check, tmp_path):
    weights = np.arange(4, dtype="float32")
    proto = model(norm("x gain"), initializer=[numpy_helper.from_array(weights, "gain")])
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True, location="gain.bin", size_threshold=0)
    assert "never changed" in check(None, "--fix", "-o", tmp_path / "gain.bin").err
    assert check(None, "--fix", "-o", tmp_path / "out" / "fixed.onnx").status == 0
    copied = onnx.load(tmp_path / "out" / "fixed.onnx").graph.initializer[0]
    np.testing.assert_array_equal(numpy_helper.to_array(copied), weights)

    (tmp_path / "out" / "gain.bin").write_bytes(b"another model's")
    assert check(None, "--fix", "-o", tmp_path / "out" / "second.onnx").status == 1
    assert (tmp_path / "out" / "gain.bin").read_bytes() == b"another model's"

    (tmp_path / "gain.bin").unlink()
    result = check(None)
    assert result.status == 0
    assert "warning: the weights file" in result.err
