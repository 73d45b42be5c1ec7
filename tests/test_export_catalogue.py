"""The catalogue through both exporters, and then as a portable model."""

import io

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch_cases import (
    CASES,
    COMPUTE,
    OTHER_SIZES,
    SIZES,
    Calling,
    Calls,
    assert_equal,
    dims_of,
    export,
    plain_session,
    run,
)

from opgen.verify.subject import session_options

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")
both_exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])


def op_types(model):
    return [node.op_type for node in model.graph.node]


@both_exporters
def test_every_op_exports_and_runs_at_other_sizes(ops, tmp_path, dynamo):
    module = Calls(ops, CASES)
    model = export(ops, module, module.inputs(), tmp_path / "model.onnx", dynamo, module.dynamic_axes())
    assert sorted(op_types(model)) == sorted(op.name for op in ops._PACKAGE.ops if op.function_name in CASES)
    assert {("ai.opgen", 1), ("com.microsoft", 1)} <= {(each.domain, each.version) for each in model.opset_import}
    nodes = {node.op_type: node for node in model.graph.node}
    assert len(nodes["RmsNorm"].input) == 2
    assert [bool(name) for name in nodes["SelectiveScan"].input] == [True] * 5 + [False, True]

    session = ops.session(model, session_options())
    shapes = []
    for sizes in (SIZES, OTHER_SIZES):
        expected = module(module.inputs(sizes))
        assert_equal(run(session, module.inputs(sizes)), expected)
        shapes.append([tensor.shape for tensor in expected])
    for output, first, second in zip(model.graph.output, *shapes, strict=True):
        declared = [size if isinstance(size, int) else None for size in dims_of(output)]
        if output.name == nodes["NmsRotated"].output[0]:
            assert declared == [None]
        else:
            assert declared == [a if a == b else None for a, b in zip(first, second, strict=True)], output.name


@both_exporters
def test_portable_model_needs_no_library(ops, tmp_path, dynamo):
    module = Calls(ops, COMPUTE)
    model = export(ops, module, module.inputs(), tmp_path / "model.onnx", dynamo, module.dynamic_axes())
    portable = ops.portable(model)
    onnx.checker.check_model(portable, full_check=True)
    assert op_types(portable) == op_types(model) and not model.functions

    inputs = module.inputs(OTHER_SIZES)
    expected = module(inputs)
    assert_equal(run(ops.session(portable, session_options()), inputs), expected)
    feed = {value.name: tensor.numpy() for value, tensor in zip(model.graph.input, inputs, strict=True)}
    evaluated = ReferenceEvaluator(model, new_ops=ops.reference.evaluators()).run(None, feed)
    for outputs in (run(plain_session(portable), inputs), evaluated):
        torch.testing.assert_close([torch.tensor(np.array(each)) for each in outputs], list(expected))


def search(rows, values):
    return torch.searchsorted(rows, values), torch.searchsorted(rows, values, side="right")


def search_inputs(count):
    return [torch.tensor([1.0, 3, 3, 7]), torch.arange(count * 3.0).reshape(count, 3)]


@both_exporters
def test_searchsorted_exports_as_our_node(ops, tmp_path, dynamo):
    model = export(ops, Calling(search), search_inputs(2), tmp_path / "model.onnx", dynamo, [{}, {0: "b"}])
    assert op_types(model) == ["SearchSorted"] * 2
    assert_equal(run(ops.session(model), search_inputs(5)), search(*search_inputs(5)))


@both_exporters
@pytest.mark.parametrize("argument", [{"out_int32": True}, {"sorter": torch.arange(4)}], ids=["out_int32", "sorter"])
def test_replacing_refuses_an_argument_that_the_op_lacks(ops, tmp_path, dynamo, argument):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(RuntimeError) as raised:
        export(ops, Calling(lambda *both: torch.searchsorted(*both, **argument)), search_inputs(2), path, dynamo)
    assert f"with this `{next(iter(argument))}`, which must be at its default" in str(raised.value)
    assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]


@both_exporters
def test_registered_symbolics_serve_plain_exports_until_unregistered(ops, tmp_path, dynamo):
    def plain_export(function):
        path = tmp_path / "model.onnx"
        torch.onnx.export(Calling(function), (search_inputs(2),), path, dynamo=dynamo, verbose=False)
        return op_types(onnx.load(path))

    def pie_of_search(rows, values):
        return ops.torch.pie(torch.searchsorted(rows, values).float())

    ops.torch.register_symbolics()
    ops.torch.register_symbolics()
    try:
        # This adds and removes symbolics of its own, which must leave the registered ones alone.
        export(ops, Calling(search), search_inputs(2), tmp_path / "other.onnx", dynamo=False)
        assert plain_export(pie_of_search) == ["SearchSorted", "Cast", "Pie"]
    finally:
        ops.torch.unregister_symbolics()
        ops.torch.unregister_symbolics()
    with pytest.raises(RuntimeError, match="(No ONNX function found for|Exporting the operator).*searchsorted"):
        plain_export(search)
    # Torch 2.9 prints the placeholder in place of the name.
    with pytest.raises(RuntimeError, match="(No ONNX function found for|ONNX export failed on an op).*(pie|{op_name})"):
        plain_export(lambda rows, values: ops.torch.pie(values))


def test_unregistering_restores_someone_elses_symbolic(ops):
    def exported():
        file = io.BytesIO()
        torch.onnx.export(Calling(torch.searchsorted), (search_inputs(2),), file, dynamo=False)
        return op_types(onnx.load_from_string(file.getvalue()))

    torch.onnx.register_custom_op_symbolic("aten::searchsorted", lambda g, a, b, *_: g.op("other::Search", a, b), 11)
    try:
        ops.torch.register_symbolics()
        assert exported() == ["SearchSorted"]
        ops.torch.unregister_symbolics()
        assert exported() == ["Search"]
    finally:
        ops.torch.unregister_symbolics()
        torch.onnx.unregister_custom_op_symbolic("aten::searchsorted", 11)


def test_translation_table_serves_a_plain_export(ops):
    module = Calling(lambda x: torch.ops.opgen_ops.causal_softmax(x, scale=0.5))
    program = torch.onnx.export(module, ([torch.eye(3)],), custom_translation_table=ops.torch.translation_table())
    expected = ops.torch.causal_softmax(torch.eye(3), scale=0.5)
    assert_equal(run(ops.session(program.model_proto), [torch.eye(3)]), expected)


def test_in_place_on_a_slice_or_a_view_is_exported_or_refused(ops, tmp_path):
    def in_place(x, weight):
        y = x * 2
        ops.torch.rms_norm_(y[0], weight)
        ops.torch.gelu_(y.view(-1)[5:])
        return y

    inputs = [torch.arange(12.0).reshape(3, 4) - 9, torch.ones(4)]
    model = export(ops, Calling(in_place), inputs, tmp_path / "model.onnx", True)
    assert_equal(run(ops.session(model), inputs), in_place(*inputs))
    with pytest.raises(RuntimeError, match="RmsNorm: the TorchScript exporter can silently drop"):
        export(ops, Calling(in_place), inputs, tmp_path / "model.onnx", False)


def test_export_checks_where_it_writes(ops, tmp_path):
    module, args = Calling(ops.torch.pie), ([torch.ones(2)],)
    with pytest.raises(FileNotFoundError, match="the folder .*missing does not exist"):
        ops.torch.export(module, args, tmp_path / "missing" / "model.onnx")
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        ops.torch.export(module, args, tmp_path)
    ops.torch.export(module, args, file := io.BytesIO(), dynamo=False)
    assert op_types(onnx.load_from_string(file.getvalue())) == ["Pie"]
