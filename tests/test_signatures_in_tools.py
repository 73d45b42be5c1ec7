"""The same signatures in everything that reads one: schemas, `check`, `diff`, `init`, `test` and `bench`."""

import json
import shutil

import jsonschema
import ml_dtypes
import numpy as np
import onnx
import pytest
import yaml
from onnx import TensorProto, helper
from signature_cases import SIGNATURES, load, model_for, raw_node
from support import declared, model_of, opgen_command, run, run_op, write_specs

import opgen
from opgen.analysis import analyse
from opgen.compatibility.compare import compare
from opgen.emit.cpp.privacy import can_be_private
from opgen.lang.pairs import in_pairs
from opgen.models.checker import check
from opgen.models.fixer import fix
from opgen.models.known_ops import KnownOps
from opgen.spec.json_schema import op_schema, project_schema
from opgen.toolchain.programs import compiler
from opgen.verify.checks import Checker
from opgen.verify.subject import Subject

FEED = {"x": np.ones((4, 3), np.float32), "scale": np.ones((), np.float32)}


@pytest.fixture(scope="module")
def ops():
    return load()


@pytest.fixture(scope="module")
def known():
    return KnownOps(SIGNATURES)


def test_opgen_test_passes_every_op(ops):
    failures = {}
    # LookUp's counts of tables differ from session to session, and AddAll's `count` must suit the data.
    for op in (each for each in analyse(SIGNATURES).project.ops if each.name not in ("LookUp", "AddAll")):
        outcome = Checker(Subject(op, ops), 0, True, lambda case: None).run()
        failures[op.name] = outcome.failure or (None if outcome.comparisons else "nothing was compared")
    ops.unregister_schemas()
    assert not any(failures.values()), "\n".join(f"{name}: {text}" for name, text in failures.items() if text)


def test_opgen_bench_times_narrow_and_chosen_dtypes(ops, tmp_path):
    shape = "...=64,D=33,to=uint4"
    result = opgen_command("bench", SIGNATURES, "-k", "Quantize", "--shape", shape, "--json", tmp_path / "times.json")
    assert result.returncode == 0, result.stderr
    [found] = json.loads((tmp_path / "times.json").read_text())["results"]
    assert (found["dtypes"], found["speedup"] > 0) == ({"U": "uint4"}, True)


def test_the_json_schemas_accept_them():
    for file in SIGNATURES.glob("*.yaml"):
        for document in yaml.safe_load_all(file.read_text()):
            jsonschema.validate(document, project_schema() if file.name == "opgen.yaml" else op_schema())


def test_onnx_infers_chosen_dtypes_and_each_part(ops):
    nodes = [raw_node("Unstack", ["x"], ["a", "b"]), ops.nodes.quantize(["b", "s"], ["p", "y"], to=ml_dtypes.int4)]
    inputs = [declared("x", np.float32, [2, "D"]), declared("s", np.float32, [])]
    model = model_of(ops, nodes, inputs, [helper.make_empty_tensor_value_info("y")], opset=21)
    ops.register_schemas()
    try:
        assert onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.output[0] == declared(
            "y", ml_dtypes.int4, ["D"]
        )
    finally:
        ops.unregister_schemas()


def test_the_node_builder_counts_outputs(ops):
    with pytest.raises(ValueError, match="SplitRows: output 'parts' must have pieces = 3 tensors, but has 2"):
        ops.nodes.split_rows(["x"], ["n", "a", "b"], pieces=3)


@pytest.mark.parametrize(
    ("node", "outputs", "message"),
    [
        (raw_node("Quantize", ["x", "scale"], ["p", "y"], to=1), {}, "attribute 'to' must be one of int8 (3)"),
        (raw_node("Quantize", ["x", "scale"], ["p", "y"]), {"y": np.uint8}, "makes 'y' as int8[?, ?], but the model"),
        (raw_node("SplitRows", ["x"], ["n", "a"]), {}, "must have pieces = 2 tensors, but has 1"),
    ],
)
def test_check_names_a_contradiction(ops, known, node, outputs, message):
    [problem] = check(model_for(ops, node, FEED, outputs), known, SIGNATURES).problems
    assert message in problem.message


def test_check_warns_of_an_undeclared_dtype_and_fix_declares_it(ops, known):
    model = model_for(ops, raw_node("Quantize", ["x", "scale"], ["p", "y"], to=TensorProto.UINT8), FEED)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert any("chooses the dtype of 'y'" in each for each in check(model, known, SIGNATURES).warnings)
    fix(model, known)
    assert model.graph.output[1].type.tensor_type.elem_type == TensorProto.UINT8


FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, [2, 2])
CONTAINERS = {
    "a sequence": helper.make_sequence_type_proto(FLOATS),
    "a map": helper.make_map_type_proto(TensorProto.INT64, FLOATS),
    "ONNX's optional type": helper.make_optional_type_proto(FLOATS),
}


@pytest.mark.parametrize("words", CONTAINERS)
def test_containers_are_refused_by_name(ops, known, words, tmp_path):
    for name in ("Unstack", "Unknown"):
        inputs = [helper.make_value_info("x", CONTAINERS[words])]
        model = model_of(ops, [raw_node(name, ["x"], ["y"])], inputs, [declared("y", np.float32, [2])])
        problem = check(model, known, SIGNATURES).problems[-1]
        assert (f"{words} cannot pass" in problem.message, "variadic" in problem.help) == (True, True)
    onnx.save(model, tmp_path / "m.onnx")
    result = opgen_command("init", "--from-model", "m.onnx", cwd=tmp_path)
    assert f"{words} cannot pass through a lite custom op; pass the tensors one by one" in result.stdout + result.stderr


def test_drafts_find_a_chosen_dtype_and_a_count(ops, tmp_path):
    nodes = [
        raw_node("Pack", ["x"], ["a"], to=TensorProto.INT4),
        raw_node("Pack", ["x"], ["b"], to=TensorProto.FLOAT8E5M2),
        raw_node("Cut", ["x"], ["c", "d"], k=2, axis=2),
        raw_node("Cut", ["x"], ["e", "f", "g"], k=3, axis=2),
    ]
    for node in nodes:
        node.ClearField("name")
    outputs = [declared("a", ml_dtypes.int4, [6]), declared("b", ml_dtypes.float8_e5m2, [6])]
    outputs += [declared(name, np.float32, [None]) for name in "cdefg"]
    onnx.save(model_of(ops, nodes, [declared("x", np.float32, [6])], outputs, opset=21), tmp_path / "m.onnx")
    assert opgen_command("init", "--from-model", "m.onnx", cwd=tmp_path).returncode == 0
    cut, pack = analyse(tmp_path / "specs").project.ops
    assert (cut.parts.count.value, pack.attribute("to").choices) == ("k", ("int4", "float8e5m2"))
    assert opgen_command("check", "m.onnx", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("dtypes.yaml", "default: int8", "default: uint8", "breaking: the default of attribute `to` changed"),
        ("dtypes.yaml", "uint8, int4, uint4", "uint8, int4", "breaking: the range of attribute `to` is narrowed"),
        ("dtypes.yaml", "[int8, uint8,", "[int16, uint8, int8,", "safe: the range of attribute `to` is widened"),
        ("bodies.yaml", "count: pieces", "count: pieces + 1", "breaking: the count of output `parts` changed"),
        ("bodies.yaml", ", count: N", "", "warning: the count of output `rows` changed from `N` to the node's choice"),
        ("bodies.yaml", "[the, a]", "[the]", "breaking: the default of attribute `words` changed"),
        ("bodies.yaml", "words.begin(), words.end());", "words.begin(), words.begin());", "warning: the math changed"),
        ("table.cc", "++made, ", "", "warning: the math changed"),
        ("replacing.yaml", ", aten::remainder.Scalar", "", "warning: in exports it replaced"),
        ("opgen.yaml", '"ZLIB::ZLIB"', "z", "warning: `cmake` changed"),
    ],
)
def test_diff(tmp_path, file, old, new, expected):
    edited = shutil.copytree(SIGNATURES, tmp_path / "new") / file
    assert old in edited.read_text()
    edited.write_text(edited.read_text().replace(old, new))
    found = [f"{change.severity}: {change.reason}" for _, change in compare(SIGNATURES, edited.parent)]
    assert any(each.startswith(expected) for each in found), found
    assert expected.startswith("breaking") or not any(each.startswith("breaking") for each in found), found


@pytest.mark.parametrize(
    ("compute", "is_paired"),
    [("sum(w * index(K), K)", True), ("argmax(w, K)", False), ("sum(cumsum(w, K), K)", False)],
)
def test_bytes_are_read_directly_unless_the_math_needs_the_whole_axis(tmp_path, compute, is_paired):
    spec = f"name: Op\ninputs: {{w: 'int4[N, K]'}}\noutputs: {{y: 'int64[N]'}}\ncompute: y = {compute}\n"
    [program] = analyse(write_specs(tmp_path, "paired", spec)).programs
    assert bool(in_pairs(program.op, program.typings[0], {})) == is_paired


@pytest.mark.parametrize(
    ("header", "is_private"),
    [
        ("int f() { return g(1); }", True),
        ("int f(int); struct S { int g(); }; int f(int x) { return x; } static_assert(true);", True),
        ('// int f();\nconst char* text = "int g();"; int x = h(1);', True),
        ("int f();", False),
        ("namespace a::b { std::vector<int>& f(int x) noexcept; }", False),
        ('extern "C" { extern int version; }', False),
    ],
)
def test_a_header_that_declares_a_librarys_function_is_not_private(tmp_path, header, is_private):
    spec = "name: Op\ninputs: {x: float32}\noutputs: {y: float32}\ninclude: a.h\ncpp: ';'\n"
    settings = "domain: test\ncmake: {link: z}\n"
    project = analyse(write_specs(tmp_path, "private", spec, **{"a.h": header, "opgen.yaml": settings})).project
    assert can_be_private(project.ops[0], project.libraries) == is_private


LINKED = """
    name: Linked
    inputs: {x: "int64[]"}
    outputs: {y: "int64[]"}
    include: [linked.h]
    cpp: y() = x() + offset() + crc32(0, nullptr, 0);
"""


def test_libraries_by_path_and_in_ldflags(tmp_path, monkeypatch):
    monkeypatch.setenv("LDFLAGS", "-Wl,--as-needed -lz")
    files = {"linked.h": "#include <zlib.h>\nint offset();\n"}
    files["opgen.yaml"] = "name: linked_ops\ndomain: test\ncmake: {link: ['my $lib/liboffset.a']}\n"
    specs = write_specs(tmp_path / "ops é", "linked_ops", LINKED, **files)
    with pytest.raises(opgen.OpgenError, match=r"cannot find the library .*liboffset\.a, which `cmake` in opgen"):
        opgen.load(specs, isa="native")
    (folder := specs / "my $lib").mkdir()
    for offset in (10, 20):
        (folder / "offset.cc").write_text(f"int offset() {{ return {offset}; }}")
        assert run([*compiler(), "-fPIC", "-c", "offset.cc"], cwd=folder).returncode == 0
        assert run(["ar", "rcs", "liboffset.a", "offset.o"], cwd=folder).returncode == 0
        assert run_op(opgen.load(specs, isa="native"), "linked", np.int64(1)) == offset + 1
    (specs / "opgen.yaml").write_text("name: linked_ops\ndomain: test\ncmake: {packages: NoSuchThing}\n")
    with pytest.raises(opgen.OpgenError, match="cannot find the package NoSuchThing"):
        opgen.load(specs, isa="native")
