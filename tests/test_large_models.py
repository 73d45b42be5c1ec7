"""Weights are neither loaded nor copied where there is no need, and nothing about them is lost by that."""

import filecmp
import os
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import declared, model_of, python, run, write_specs

import opgen
from opgen.errors import Fault
from opgen.models.files import read_model, short_weights, weight_files, write_copy

SPEC = "name: Twofold\ninputs: {x: 'float32[...]'}\noutputs: {y: 'float32[...]'}\ncompute: y = 2 * x\n"
X = np.float32([1, 2, 3, 4])


@pytest.fixture(scope="module")
def twofold(tmp_path_factory):
    return opgen.load(write_specs(tmp_path_factory.mktemp("large"), "large_ops", SPEC), isa="native")


def lookup_model(ops, table, in_function=False):
    """Twice the rows of a table, flattened by a shape that is a weight too."""
    doubling = ops.nodes.twofold(["flat"], ["twice"])
    nodes = [
        helper.make_node("Gather", ["table", "rows"], ["found"]),
        helper.make_node("Reshape", ["found", "shape"], ["flat"]),
        helper.make_node("Double", ["flat"], ["twice"], domain="local") if in_function else doubling,
        helper.make_node("Identity", ["twice"], ["y"]),
    ]
    weights = [numpy_helper.from_array(np.array([-1]), "shape")]
    model = model_of(ops, nodes, [declared("rows", "int64", [1])], [declared("y", "float32", [4])], initializer=weights)
    model.graph.initializer.add().CopyFrom(table)
    if in_function:
        model.opset_import.add(domain="local", version=1)
        body = helper.make_function("local", "Double", ["flat"], ["twice"], [doubling], ops.opset_imports())
        model.functions.append(body)
    return model


def last_row(model):
    return onnxruntime.InferenceSession(model).run(None, {"rows": np.array([-1])})[0].tolist()


@pytest.mark.parametrize("in_function", [False, True])
def test_portable_leaves_over_2_gb_of_weights_external(twofold, tmp_path, in_function):
    rows = 2**27 + 2**20
    with (tmp_path / "weights").open("wb") as file:
        # The rest is a hole, which takes no room.
        file.seek((rows - 1) * X.nbytes)
        file.write(X.tobytes())
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[rows, 4], data_location=TensorProto.EXTERNAL)
    table.external_data.add(key="location", value="weights")
    (tmp_path / "model.onnx").write_bytes(lookup_model(twofold, table, in_function).SerializeToString())
    portable = twofold.portable(tmp_path / "model.onnx")
    assert portable.graph.initializer[1] == table
    onnx.save(portable, tmp_path / "portable.onnx")
    assert last_row(tmp_path / "portable.onnx") == [2, 4, 6, 8]


@pytest.mark.parametrize("in_function", [False, True])
def test_a_portable_model_that_fits_in_one_message_runs_from_any_folder(twofold, tmp_path, in_function):
    model = lookup_model(twofold, numpy_helper.from_array(np.tile(X, (2000, 1)), "table"), in_function)
    assert twofold.portable(model).graph.initializer == model.graph.initializer
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    assert last_row(twofold.portable(tmp_path / "model.onnx").SerializeToString()) == [2, 4, 6, 8]


def test_portable_needs_no_onnxruntime(twofold, tmp_path):
    onnx.save(lookup_model(twofold, numpy_helper.from_array(X[None], "table")), tmp_path / "model.onnx")
    code = """
        import importlib, pathlib, sys, onnx
        sys.modules["onnxruntime"] = None
        folder = pathlib.Path(sys.argv[1]).parent
        sys.path.append(str(folder.parent))
        onnx.save(importlib.import_module(folder.name).portable("model.onnx"), "portable.onnx")
    """
    python(code, twofold.__file__, cwd=tmp_path)
    assert last_row(tmp_path / "portable.onnx") == [2, 4, 6, 8]


def holding(tensor, place):
    """A model whose output is the tensor, which is named `w`."""
    output = helper.make_tensor_value_info("y", tensor.data_type, [None] * len(tensor.dims))
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    model = helper.make_model(helper.make_graph([], "g", [], [output]), opset_imports=imports, ir_version=10)
    graph = model.graph
    if place == "subgraph":
        graph.input.append(declared("c", "bool", []))
        branch = helper.make_graph([], "branch", [], [helper.make_empty_tensor_value_info("z")])
        graph.node.append(helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch))
        for attribute in graph.node[0].attribute:
            attribute.g.initializer.add().CopyFrom(tensor)
            attribute.g.node.append(helper.make_node("Identity", ["w"], ["z"]))
    elif place == "initializer":
        graph.initializer.add().CopyFrom(tensor)
        graph.node.append(helper.make_node("Identity", ["w"], ["y"]))
    elif place == "constant":
        graph.node.append(helper.make_node("Constant", [], ["y"], value=tensor))
    else:
        body = [helper.make_node("Constant", [], ["y"], value=tensor)]
        model.functions.append(helper.make_function("local", "Weights", [], ["y"], body, imports[:1]))
        graph.node.append(helper.make_node("Weights", [], ["y"], domain="local"))
    return model


def with_peak(*arguments, cwd):
    """The command's result and its peak memory in bytes. A small process starts it, since a child inherits a peak."""
    code = """if True:
        import resource, subprocess, sys
        status = subprocess.call([sys.executable, "-m", "opgen", *sys.argv[1:]])
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
        sys.exit(status)
    """
    result = run([sys.executable, "-c", code, *arguments], cwd=cwd)
    return result, int(result.stdout.split()[-1])


def quarter_gigabyte(field, rows=2**16):
    """A quarter of the size that is promised, so that opgen's own memory counts for more."""
    number = TensorProto.DESCRIPTOR.fields_by_name[field].number
    data = bytes([number * 8 + 2, 0x80, 0x80, 0x80, 0x80, 0x01]) + bytes(2**28)
    head = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[rows, 2**10])
    return TensorProto.FromString(head.SerializeToString() + data)


@pytest.mark.parametrize(
    ("place", "field"),
    [("initializer", "raw_data"), ("constant", "float_data"), ("subgraph", "raw_data"), ("function", "raw_data")],
)
def test_no_command_holds_the_weights_in_memory(tmp_path, place, field):
    onnx.save(holding(quarter_gigabyte(field), place), tmp_path / "model.onnx")
    size = (tmp_path / "model.onnx").stat().st_size
    commands = [["check", "model.onnx", "--fix", "-o", "fixed.onnx"]]
    if place == "initializer":
        commands += [["check", "model.onnx"], ["init", "--from-model", "model.onnx"]]
    for command in commands:
        result, peak = with_peak(*command, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert peak < size
    assert (tmp_path / "fixed.onnx").stat().st_size >= size
    for file in tmp_path.glob("*.onnx"):
        file.unlink()


def test_a_large_weight_with_too_little_data_is_found_unread(tmp_path):
    onnx.save(holding(quarter_gigabyte("raw_data", 2**16 + 1), "initializer"), tmp_path / "model.onnx")
    result, peak = with_peak("check", "model.onnx", cwd=tmp_path)
    (tmp_path / "model.onnx").unlink()
    assert result.returncode == 1 and peak < 2**28
    assert f"(tensor name: w) raw_data size ({2**28} bytes) is too small" in result.stderr


def complaint_of_onnx(model):
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        return str(error)
    return None


@pytest.mark.parametrize("dtype", [*TensorProto.DataType.values(), 99])
def test_onnx_finds_the_same_faults_in_weights_that_were_not_read(tmp_path, dtype):
    values = [1, 200, 0] * 2000
    datas = [
        *({field: values} for field in ("float_data", "double_data", "int32_data", "int64_data", "uint64_data")),
        {"raw_data": bytes(values)},
        {"string_data": [b"text"] * 6000},
        {"raw_data": bytes(values), "float_data": values},
    ]
    # Each side of what 6,000 values or bytes can fill, in every dtype.
    counts = [count + more for count in (375, 750, 1500, 3000, 6000, 12000, 24000, 48000, 96000) for more in (0, 1)]
    for data in datas:
        for count in [0, -1, *counts]:
            model = holding(TensorProto(name="w", data_type=dtype, dims=[1, count], **data), "initializer")
            model.ir_version = onnx.IR_VERSION
            onnx.save(model, tmp_path / "model.onnx")
            light, wanted = read_model(tmp_path / "model.onnx"), complaint_of_onnx(model)
            if short_weights(light):
                assert "too small" in wanted
            else:
                assert complaint_of_onnx(light) == wanted


@pytest.mark.parametrize("place", ["initializer", "constant", "subgraph", "function"])
@pytest.mark.parametrize("rows", [700, 701])
def test_a_copy_has_the_original_weights_sound_or_not(tmp_path, place, rows):
    # Values of one to three bytes, so that chunks end within them.
    values = np.random.default_rng(0).integers(0, 2**16, 700_000)
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT16, dims=[rows, 1000], int32_data=values, doc_string="W")
    original, copy = tmp_path / "model.onnx", tmp_path / "elsewhere" / "copy.onnx"
    onnx.save(holding(tensor, place), original)
    light = read_model(original)
    assert light.ByteSize() < 1000 and not weight_files(light)
    assert bool(short_weights(light)) == (rows == 701)
    write_copy(light, original, copy)
    assert filecmp.cmp(original, copy, shallow=False)

    os.truncate(original, original.stat().st_size // 2)
    with pytest.raises(Fault, match="is truncated"):
        read_model(original)


def test_a_weight_can_be_renamed_unread(tmp_path):
    weights = np.arange(1000, dtype=np.float32)
    onnx.save(holding(numpy_helper.from_array(weights, "w"), "initializer"), tmp_path / "model.onnx")
    light = read_model(tmp_path / "model.onnx")
    light.graph.initializer[0].name = "other"
    write_copy(light, tmp_path / "model.onnx", tmp_path / "copy.onnx")
    assert onnx.load(tmp_path / "copy.onnx").graph.initializer[0] == numpy_helper.from_array(weights, "other")
