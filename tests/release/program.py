"""A program on the API of release 0.1.0, with every public function and each argument by name. It is never edited.

Its argument is the folder of that release's specs. It writes files in the working folder.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import opgen

X, W = np.float32([[3, 4], [1, -2]]), np.float32([1, 2])
FEED = {"x": X, "w": W}
Y = X / np.sqrt((X * X).mean(-1, keepdims=True) + 0.5) * W


def expect(result, wanted=Y):
    np.testing.assert_allclose(result, wanted, rtol=1e-5)


def model_of(node, imports):
    x, w, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (("x", ["N", 2]), ("w", [2]), ("y", None))
    )
    graph = helper.make_graph([node], "g", [x, w], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18), *imports], ir_version=10)


def use_loading(specs):
    Path("faulty.yaml").write_text(
        "name: Faulty\ndomain: a.b\ninputs: {x: float32}\noutputs: {y: float32}\ncompute: y = z\n"
    )
    try:
        opgen.load("faulty.yaml")
    except opgen.OpgenError as error:
        assert "faulty.yaml:5:" in str(error)
    else:
        raise AssertionError("a faulty spec was loaded")
    Path("specs").symlink_to(specs)
    ops = opgen.load(specs=specs)
    assert opgen.load().library_path() == opgen.load(str(specs)).library_path() == ops.library_path()
    assert ops.isa() in ("baseline", "avx2", "avx512") and ops.__version__
    return ops


def use_sessions(ops, model):
    onnx.save(model, "model.onnx")
    for source in (model, model.SerializeToString(), "model.onnx", Path("model.onnx")):
        session = ops.session(source)
        assert isinstance(session, onnxruntime.InferenceSession)
        expect(session.run(None, FEED)[0])
        expect(onnxruntime.InferenceSession(ops.portable(model=source).SerializeToString()).run(None, FEED)[0])

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    session = ops.session(model=model, options=options, providers=["CPUExecutionProvider"])
    assert session.get_session_options().intra_op_num_threads == 3
    expect(session.run(None, FEED)[0])
    # The library is now registered on the options.
    expect(onnxruntime.InferenceSession("model.onnx", options).run(None, FEED)[0])

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(ops.library_path())
    expect(onnxruntime.InferenceSession("model.onnx", options).run(None, FEED)[0])

    shared = model_of(ops.nodes.softmax_grad(["x", "x"], ["y"]), ops.opset_imports()).SerializeToString()
    for session in (ops.session(shared), onnxruntime.InferenceSession(shared, options)):
        expect(session.run(None, FEED)[0], X * (X - (X * X).sum(-1, keepdims=True)))


def use_onnx(ops, model):
    ops.register_schemas()
    inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    assert inferred.graph.output[0].type == model.graph.input[0].type
    onnx.checker.check_model(inferred, full_check=True)
    ops.unregister_schemas()
    assert not onnx.defs.has("RmsNorm", "ai.opgen")

    expect(ops.reference.rms_norm(x=X, weight=W, bias=None, epsilon=0.5))
    expect(ReferenceEvaluator(model, new_ops=ops.reference.evaluators()).run(None, FEED)[0])


def use_torch(ops):
    class Norm(torch.nn.Module):
        def forward(self, x, w):
            return ops.torch.rms_norm(x, w, epsilon=0.5)

    def expect_export(path):
        assert [node.op_type for node in onnx.load(path).graph.node] == ["RmsNorm"]
        expect(ops.session(path).run(None, FEED)[0])
        expect(onnxruntime.InferenceSession(ops.portable(path).SerializeToString()).run(None, FEED)[0])

    x, w = torch.tensor(X), torch.tensor(W, requires_grad=True)
    y = ops.torch.rms_norm(x=x, weight=w, bias=None, epsilon=0.5)
    expect(y.detach())
    y.sum().backward()
    expect(w.grad, (Y / W).sum(0))
    w, changed = w.detach(), x.clone()
    assert ops.torch.rms_norm_(changed, w, epsilon=0.5) is changed
    expect(changed)
    _, total = ops.torch.add_layer_norm(x, x, w)
    expect(total, 2 * X)

    module, names = Norm().eval(), {"input_names": list(FEED), "opset_version": 18}
    ops.torch.export(module, (x, w), "default.onnx", **names)
    expect_export("default.onnx")
    ops.torch.export(module=module, args=(x, w), path=Path("traced.onnx"), dynamo=False, **names)
    expect_export("traced.onnx")
    torch.onnx.export(module, (x, w), "table.onnx", custom_translation_table=ops.torch.translation_table(), **names)
    expect_export("table.onnx")
    ops.torch.register_symbolics()
    for dynamo in (True, False):
        torch.onnx.export(module, (x, w), "plain.onnx", dynamo=dynamo, **names)
        expect_export("plain.onnx")
    ops.torch.unregister_symbolics()


def main(specs):
    ops = use_loading(specs)
    assert {(each.domain, each.version) for each in ops.opset_imports()} == {("ai.opgen", 1), ("com.microsoft", 1)}
    node = ops.nodes.rms_norm(inputs=["x", "w", None], outputs=["y"], epsilon=0.5, name="norm")
    assert node == ops.nodes.rms_norm(["x", "w", ""], ["y"], epsilon=0.5, name="norm")
    model = model_of(node, ops.opset_imports())
    use_sessions(ops, model)
    use_onnx(ops, model)
    use_torch(ops)
    opgen.register_runtime_schemas()
    assert onnx.defs.has("FastGelu", "com.microsoft")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
