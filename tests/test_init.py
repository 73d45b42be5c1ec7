"""`opgen init`, and the JSON Schemas that it links."""

import json
import re

import jsonschema
import numpy as np
import onnx
import pytest
import yaml
from onnx import helper, numpy_helper
from support import SPECS, declared, opgen_command, python, write_specs

from opgen import OpgenError
from opgen.analysis import analyse
from opgen.spec.json_schema import op_schema, project_schema


def succeed(*arguments, cwd):
    result = opgen_command(*arguments, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_linked_schemas_accept(specs):
    files = sorted(specs.glob("*.yaml"))
    assert len(files) > 1
    for file in files:
        link = re.match(r"# yaml-language-server: \$schema=(\S+)\n", file.read_text())
        jsonschema.validate(yaml.safe_load(file.read_text()), json.loads((specs / link[1]).read_text()))


def save(path, nodes, inputs, outputs, **options):
    imports = [helper.make_opsetid(*entry) for entry in {"": 17, "com.acme": 3, "com.microsoft": 1}.items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, **options)
    onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=10), path)


def test_the_starter_generates_and_passes(tmp_path):
    project = tmp_path / "nouveau projét"
    succeed("init", project.name, cwd=tmp_path)
    assert_linked_schemas_accept(project / "specs")
    succeed("generate", cwd=project)
    assert "L2Normalize" in succeed("test", cwd=project).stdout


def test_no_file_is_overwritten(tmp_path):
    succeed("init", cwd=tmp_path)
    (tmp_path / "specs/l2_normalize.yaml").write_text("mine")
    (tmp_path / ".gitignore").write_text("mine too")
    before = contents(tmp_path)
    (tmp_path / "specs/op.schema.json").unlink()
    assert "kept specs/l2_normalize.yaml" in succeed("init", cwd=tmp_path).stdout
    assert contents(tmp_path) == before
    result = opgen_command("init", ".gitignore", cwd=tmp_path)
    assert (result.returncode, contents(tmp_path)) == (1, before)


def test_a_project_with_specs_keeps_its_ops_and_its_name(tmp_path):
    (tmp_path / "specs").mkdir()
    spec = "name: One\ndomain: d\noutputs: {y: 'float32[]'}\ncompute: y = 1\n"
    (tmp_path / "specs/one.yaml").write_text(spec)
    succeed("init", cwd=tmp_path)
    project = analyse(tmp_path / "specs").project
    assert (project.name, [op.name for op in project.ops]) == ("custom_ops", ["One"])


def test_a_model_that_will_not_load_runs_once_its_math_is_written(tmp_path):
    nodes = [
        helper.make_node("Shift", ["x", "offset"], ["t"], amount=0.1),
        helper.make_node("Shift", ["t", "offset"], ["y"], amount=0.1),
    ]
    inputs = [declared("x", "float32", ["rows", 2]), declared("offset", "float32", [2])]
    save(tmp_path / "old.onnx", nodes, inputs, [declared("y", "float32", ["rows", 2])])
    result = succeed("init", "--from-model", "old.onnx", cwd=tmp_path)
    assert "opgen check old.onnx --fix" in result.stdout
    spec = tmp_path / "specs/shift.yaml"
    assert "WRITE THE MATH HERE" in spec.read_text()
    (op,) = analyse(spec).project.ops
    assert op.domain == "com.example"
    assert [each.type_text for each in op.tensors] == ["T[rows, D]", "T[D]", "T[rows, D]"]

    spec.write_text(spec.read_text().replace("\nexternal: true", "\ncompute: y = x0 + x1 * amount"))
    succeed("check", "old.onnx", "--fix", "-o", "fixed.onnx", cwd=tmp_path)
    code = """
        import numpy as np, opgen
        feed = {"x": np.float32([[1, 2]]), "offset": np.float32([10, 20])}
        print(opgen.load().session("fixed.onnx").run(None, feed)[0].tolist())
    """
    np.testing.assert_allclose(json.loads(python(code, cwd=tmp_path)), [[3, 6]], rtol=1e-6)
    before = contents(tmp_path)
    assert "nothing to draft" in succeed("init", "--from-model", "fixed.onnx", cwd=tmp_path).stdout
    assert contents(tmp_path) == before


def test_drafts_accept_the_model_that_they_come_from(tmp_path):
    def acme(op, inputs, outputs, **attributes):
        return helper.make_node(op, inputs, outputs, domain="com.acme", **attributes)

    awkward = {"x0": 1, "T": "no", "class": [1.5, 1e-7], "note": 'a "b"\n# {{ c }}: é', "tags": ["a, b"]}
    branch = helper.make_graph([acme("Inner", ["a"], ["i"])], "branch", [], [declared("i", "float32", [2, 2])])
    nodes = [
        acme("Mix", ["a", "ids", "a"], ["m", "count"], table=numpy_helper.from_array(np.arange(3)), **awkward),
        acme("Mix", ["b", "ids"], ["n"], x0=2),
        acme("Many", ["a"] * 70, ["many"]),
        acme("No", [], ["made"]),
        helper.make_node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch),
        helper.make_node("FastGelu", ["a"], ["known"], domain="com.microsoft"),
    ]
    inputs = [("a", "float32", [2, 2]), ("b", "float16", [3, None, 2]), ("ids", "int64", [7]), ("flag", "bool", [])]
    outputs = [("m", "float32", [2, 2]), ("count", "int32", [9]), ("n", "float16", [3, 5]), ("y", "float32", [2, 2])]
    save(tmp_path / "m.onnx", nodes, [declared(*each) for each in inputs], [declared(*each) for each in outputs])
    succeed("init", "--from-model", "m.onnx", cwd=tmp_path)
    assert_linked_schemas_accept(tmp_path / "specs")
    ops = {op.name: op for op in analyse(tmp_path / "specs").project.ops}
    assert ops.keys() == {"Mix", "Many", "No", "Inner"}
    mix = ops["Mix"]
    assert (mix.domain, mix.version) == ("com.acme", 3)
    assert [[each.name for each in mix.dtypes_of(tensor)] for tensor in mix.inputs[:2]] == [
        ["float32", "float16"],
        ["int64"],
    ]
    assert [each.omittable for each in mix.tensors] == [False, False, True, False, True]
    types = {"x0": "int", "T": "string", "class": "floats", "note": "string", "tags": "strings", "table": "tensor"}
    assert {each.name: each.type for each in mix.attributes} == types
    assert "note: the library has no kernel for" in succeed("check", "m.onnx", cwd=tmp_path).stdout


def test_an_op_that_cannot_have_a_spec_is_named_and_writes_nothing(tmp_path):
    nodes = [helper.make_node("../../escape", ["x"], ["y"], domain="com.acme")]
    save(tmp_path / "m.onnx", nodes, [declared("x", "float32", [1])], [declared("y", "float32", [1])])
    result = succeed("init", "deep/er", "--from-model", "m.onnx", cwd=tmp_path)
    assert "no draft for `com.acme::../../escape`" in result.stderr
    assert list(contents(tmp_path)) == [tmp_path / "m.onnx"]


@pytest.mark.parametrize("file", sorted(SPECS.glob("*.yaml")), ids=lambda file: file.name)
def test_the_schemas_accept_the_catalogue(file):
    for document in yaml.safe_load_all(file.read_text()):
        jsonschema.validate(document, project_schema() if file.name == "opgen.yaml" else op_schema())


SOUND = {"name": "Op", "inputs": {"x": "float32[N]"}, "outputs": {"y": "float32[N]"}, "compute": "y = x"}


@pytest.mark.parametrize(
    ("is_valid", "change"),
    [
        (True, {"types": {"T": ["Double", "tensor(float)"]}, "inputs": {"x": "T[N]"}}),
        (True, {"attributes": {"a": {"type": "FLOAT", "default": "1e-6"}, "b": {"type": "string", "default": False}}}),
        (True, {"domain": "ai.onnx.contrib", "external": False, "attributes": None}),
        (True, {"compute": ..., "external": True}),
        (False, {"imputs": {}}),
        (False, {"name": ...}),
        (False, {"name": "my op"}),
        (False, {"outputs": {}}),
        (False, {"compute": ...}),
        (False, {"cpp": ";"}),
        (False, {"domain": "ai.onnx.ml"}),
        (False, {"version": 0}),
        (False, {"types": {"T": ["float33"]}}),
        (False, {"inputs": {"x": "float32[N"}}),
        (False, {"inputs": {"x": {"doc": "No type."}}}),
        (False, {"inputs": {"x": {"type": "float32[N]", "range": [0]}}}),
        (False, {"attributes": {"a": "integer"}}),
        (False, {"attributes": {"pi": "int"}}),
        (False, {"attributes": {"a": {"type": "int", "default": 0.5}}}),
        (False, {"attributes": {"a": {"type": "float", "defualt": 0.5}}}),
        (False, {"attributes": {"a": {"type": "float", "min": "low"}}}),
        (False, {"examples": [{"inputs": {"x": [1]}}]}),
        (False, {"reference": "oracle"}),
        (False, {"include": ["a.h"]}),
        (False, {"torch": {"replaces": "relu"}}),
    ],
)
def test_the_schema_agrees_with_the_reader(tmp_path, is_valid, change):
    document = {key: value for key, value in (SOUND | change).items() if value is not ...}
    assert jsonschema.Draft7Validator(op_schema()).is_valid(document) == is_valid
    specs = write_specs(tmp_path, "edited", yaml.safe_dump(document))
    if is_valid:
        analyse(specs)
    else:
        with pytest.raises(OpgenError):
            analyse(specs)
