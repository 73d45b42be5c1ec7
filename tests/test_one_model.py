"""opgen and its generated packages have one op model, and opgen reaches no package's modules by a string."""

import ast
import dataclasses
import sys

import pytest
from onnx import helper, save
from support import ROOT, SPECS, declared, opgen_command, twofold, write_specs

from opgen.analysis import analyse
from opgen.emit.cpp.definition import definition_source
from opgen.emit.python.package import python_files
from opgen.loading import import_package
from opgen.runtime.python.model import attributes, op, tensors
from opgen.workspace import write_tree

IMPORTERS = {"import_module", "__import__"}
# Each of these names a module of opgen, of torch or of a build tool.
MAY_IMPORT_BY_STRING = {"opgen/cli.py", "opgen/runtime/python/torch/private.py", "opgen/toolchain/programs.py"}
# It maps the names of a package's classes to opgen's.
MAY_IMPORT_BY_STRING |= {"opgen/toolchain/late_gradients.py"}
SHARED = {each.__name__: each for each in (op.Op, tensors.Tensor, attributes.Attribute)}


def reaches_a_module_by_string(node):
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in IMPORTERS:
        return True
    # A module's name that is put together, as for `sys.modules`.
    return isinstance(node, ast.JoinedStr) and "._runtime" in ast.unparse(node)


def test_no_module_is_imported_by_a_string():
    found = {
        path.relative_to(ROOT).as_posix()
        for folder in ("opgen", "tests", "benchmarks")
        for path in (ROOT / folder).rglob("*.py")
        if any(map(reaches_a_module_by_string, ast.walk(ast.parse(path.read_text(encoding="utf-8")))))
    }
    assert found - MAY_IMPORT_BY_STRING == set()


def shared_part(value):
    """As plain data, since a package has its own copy of each class."""
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(SHARED.get(type(value).__name__, value))
        return {each.name: shared_part(getattr(value, each.name)) for each in fields if each.name != "math"}
    if isinstance(value, dict):
        return {key: shared_part(item) for key, item in value.items()}
    return [shared_part(item) for item in value] if isinstance(value, tuple) else repr(value)


@pytest.mark.parametrize("specs", ["specs", "tests/awkward", "tests/bodies", "tests/language"])
def test_a_package_holds_the_ops_that_were_read(specs, tmp_path):
    library = analyse(ROOT / specs)
    write_tree(tmp_path, python_files(library))
    folder = (tmp_path / "python" / library.project.name).rename(tmp_path / f"copy_of_{library.project.name}")
    try:
        assert shared_part(import_package(folder)._PACKAGE.ops) == shared_part(library.project.ops)
    finally:
        del sys.modules[folder.name]


def test_check_and_diff_need_no_cache(tmp_path):
    signature = "name: Halves\ninputs: {x: 'float32[N]'}\noutputs: {y: 'float32[N]'}\ncompute: y = x\n"
    write_specs(tmp_path / "old", "halves", signature)
    write_specs(tmp_path / "specs", "halves", f"{signature}require: [N % 2 == 0]\n")
    node = helper.make_node("Halves", ["x"], ["y"], domain="test.halves")
    graph = helper.make_graph([node], "odd", [declared("x", "float32", [3])], [declared("y", "float32", [3])])
    imports = [helper.make_opsetid("", 20), helper.make_opsetid("test.halves", 1)]
    save(helper.make_model(graph, opset_imports=imports, ir_version=10), tmp_path / "odd.onnx")
    options = {"cwd": tmp_path, "env": {"OPGEN_CACHE_DIR": str(tmp_path / "cache")}}
    assert "requires N % 2 == 0" in opgen_command("check", "odd.onnx", **options).stderr
    assert "its shapes are narrowed" in opgen_command("diff", "old", **options).stdout
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_each_command_prints_a_warning_once(tmp_path):
    # The first command builds, and the others find the package in the cache.
    write_specs(tmp_path / "specs", "warned_ops", twofold(extra="domain: com.microsoft\nversion: 2\n"))
    for command in (["package"], ["test"], ["bench", "--shape", "...=4"]):
        result = opgen_command(*command, cwd=tmp_path, env={"OPGEN_ISA": "baseline"})
        assert result.returncode == 0, result.stdout + result.stderr
        assert result.stderr.count("warning: this op gets version 1") == 1, command


def test_the_catalogues_definitions_and_the_host_fit_120_columns():
    texts = [definition_source(each) for each in analyse(SPECS).project.ops]
    texts += [path.read_text(encoding="utf-8") for path in (ROOT / "opgen/runtime/cpp/opgen/host").iterdir()]
    assert [line for text in texts for line in text.splitlines() if len(line) > 120] == []
