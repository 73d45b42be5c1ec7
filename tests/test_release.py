"""The two promises of docs/compatibility.md, held against release 0.1.0 through public behaviour alone.

release/record_models.py says how the two archives were made.
"""

import json
import re
import shlex
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import onnx
import onnx.parser
import pytest
from support import ROOT, SPECS, files_in, opgen_command, python, run

RELEASE = ROOT / "tests" / "release"
COMMIT = "64ba47d53348a8ffe73e1524517fcfe2387b8fd0"
MODELS = ["dynamo", "portable", "strings", "torchscript"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The release's specs/, generated/ and docs/commands.md, and models/ that it wrote."""
    folder = tmp_path_factory.mktemp("release")
    for name in ("sources", "models"):
        with tarfile.open(RELEASE / f"{name}.tar.xz") as archive:
            assert name == "models" or archive.pax_headers["comment"] == COMMIT
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def one_isa(tmp_path_factory):
    """An environment in which CMake compiles a third of the kernels."""
    file = tmp_path_factory.mktemp("toolchain") / "baseline.cmake"
    file.write_text('set(OPGEN_HIGHEST_ISA baseline CACHE STRING "")\n')
    return {"CMAKE_TOOLCHAIN_FILE": str(file)}


def succeed(*arguments, **options):
    result = opgen_command(*arguments, **options)
    assert result.returncode == 0, f"{arguments}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def script(name, *arguments, **options):
    result = run([sys.executable, RELEASE / name, *arguments], **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def project(release, one_isa, tmp_path_factory):
    """The old tree is built, which gives old/. Then it is upgraded, and built in the same folder."""
    folder = tmp_path_factory.mktemp("project")
    for part in ("specs", "generated"):
        shutil.copytree(release / part, folder / part)
    (folder / "generated" / "mine.txt").write_text("not opgen's")
    succeed("build", cwd=folder, env=one_isa)
    shutil.copytree(folder / "build" / "python", folder / "old")
    succeed("generate", cwd=folder)
    succeed("build", "--no-backward", cwd=folder, env=one_isa)
    return folder


def test_a_program_on_its_api_runs_on_its_specs(release, tmp_path):
    script("program.py", release / "specs", cwd=tmp_path)


def test_the_shipped_ops_keep_their_signatures(release):
    assert "breaking" not in succeed("diff", release / "specs", SPECS)


def test_its_tree_is_upgraded_in_place(project, tmp_path):
    succeed("generate", "--check", cwd=project)
    succeed("generate", "-o", tmp_path, cwd=project)
    assert files_in(project / "generated") == files_in(tmp_path) | {Path("mine.txt"): b"not opgen's"}
    built, generated = (set(files_in(project / part / "python")) for part in ("build", "generated"))
    assert {path for path in built if path.suffix == ".py"} == {path for path in generated if path.suffix == ".py"}


@pytest.mark.parametrize("package", ["old", "build/python"])
def test_its_models_run_on_its_tree_before_and_after_the_upgrade(release, project, package):
    assert script("run_models.py", release / "models", env={"PYTHONPATH": str(project / package)}).split() == MODELS


def test_its_models_use_every_op_that_it_shipped_and_run_on_todays(release):
    used = {node.op_type for path in release.glob("models/*.onnx") for node in onnx.load(path).graph.node}
    specs = "".join(path.read_text(encoding="utf-8") for path in release.glob("specs/*.yaml"))
    assert used == set(re.findall(r"^name: ([A-Z]\w+)", specs, re.MULTILINE))
    code = """
        import runpy, sys, opgen
        sys.modules["opgen_ops"] = opgen.load(sys.argv.pop())
        runpy.run_path(sys.argv.pop())
    """
    assert python(code, release / "models", RELEASE / "run_models.py", SPECS).split() == MODELS
    for name in MODELS:
        succeed("check", release / "models" / f"{name}.onnx", "--specs", SPECS)


def test_every_call_of_its_package_is_still_a_call(project):
    old, new = (
        json.loads(script("inspect_package.py", env={"PYTHONPATH": str(project / package)}))
        for package in ("old", "build/python")
    )
    assert {"session", "nodes.rms_norm", "reference.evaluators", "torch.rms_norm_"} <= old.keys() <= new.keys()
    for name, before in old.items():
        by_position = [each for each in before if each[1] == "POSITIONAL_OR_KEYWORD"]
        assert new[name][: len(by_position)] == by_position, name
        assert all(each in new[name] for each in before), name
        added = [each for each in new[name] if each not in before]
        assert all(default is not None or kind.startswith("VAR_") for _, kind, default in added), name


# Each with its exit status, a file that it makes, and a part of what it prints. They run in order, in one folder.
COMMAND_LINES = [
    ("init", 0, "specs/l2_normalize.yaml", ""),
    ("init drafts --from-model unknown.onnx", 0, "drafts/specs/unknown.yaml", ""),
    ("generate --check", 1, "", ""),
    ("generate", 0, "generated/CMakeLists.txt", ""),
    ("generate specs/l2_normalize.yaml -o tree --force", 0, "tree/CMakeLists.txt", ""),
    ("generate specs/l2_normalize.yaml --output tree --check", 0, "", ""),
    ("build tree -B out --debug", 0, "out/python/my_ops/__init__.py", "libmy_ops.so\n"),
    ("build tree --build-dir out --debug", 0, "", "libmy_ops.so\n"),
    ("test specs -k l2_norm --seed 7 --debug", 0, "", "L2Normalize"),
    ("bench specs -k L2Normalize --shape D=8,epsilon=0.1,T=float64 --threads 2 --json times.json", 0, "times.json", ""),
    ("check misplaced.onnx", 1, "", ""),
    ("check misplaced.onnx --specs specs --fix -o fixed.onnx", 0, "fixed.onnx", ""),
    ("check fixed.onnx --fix --output again.onnx", 0, "again.onnx", ""),
    ("check fixed.onnx --fix", 2, "", ""),
    ("diff specs", 0, "", ""),
    ("diff specs drafts/specs", 1, "", "breaking"),
    ("package", 0, "dist", ".whl\n"),
    ("package specs -o wheels", 0, "wheels", ".whl\n"),
    ("package --output more", 0, "more", ".whl\n"),
    ("--version", 0, "", "opgen "),
]


def test_the_command_lines_have_every_flag_that_it_documents(release):
    usages = re.findall(r"```text\nopgen (\w+) (.*)", (release / "docs" / "commands.md").read_text(encoding="utf-8"))
    documented = {(name, word) for name, rest in usages for word in [name, *re.findall(r"(?<!\w)-[\w-]+", rest)]}
    assert len(usages) == 8
    assert documented <= {(line.split()[0], word) for line, *_ in COMMAND_LINES for word in line.split()}


def test_its_command_lines_and_variables_do_what_they_did(tmp_path, one_isa):
    for name, op in (("unknown", "Unknown"), ("misplaced", "L2Normalize")):
        text = f'<ir_version: 10, opset_import: ["": 18]> g (float[2] x) => (float[2] y) {{ y = {op}(x) }}'
        onnx.save(onnx.parser.parse_model(text), tmp_path / f"{name}.onnx")
    for line, status, made, printed in COMMAND_LINES:
        # The others build in the cache, which other tests share.
        environment = one_isa if line.startswith("build") else {"OPGEN_ISA": "baseline"}
        result = opgen_command(*shlex.split(line), cwd=tmp_path, env=environment)
        assert result.returncode == status, f"{line}\n{result.stdout}\n{result.stderr}"
        assert (tmp_path / made).exists() and printed in result.stdout, line

    times = json.loads((tmp_path / "times.json").read_text())
    [row] = times["results"]
    assert (times["isa"], times["threads"], row["sizes"]["D"], row["dtypes"]) == ("baseline", 2, 8, {"T": "float64"})
    assert {"op", "microseconds", "gigabytes_per_second", "standard_microseconds", "speedup"} <= row.keys()
    assert onnx.load(tmp_path / "fixed.onnx").graph.node[0].domain == "com.example"
    [wheel] = tmp_path.glob("dist/my_ops-*-py3-none-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        [metadata] = [archive.read(name).decode() for name in archive.namelist() if name.endswith("/METADATA")]
    assert {"onnxruntime", "onnx", "torch"} <= set(re.findall(r"Provides-Extra: (\w+)", metadata))

    for variable in ("OPGEN_ORT_INCLUDE", "OPGEN_XSIMD_INCLUDE", "CXX", "CXXFLAGS", "LDFLAGS"):
        result = opgen_command("build", cwd=tmp_path, env={**one_isa, variable: "--no-such-thing"})
        assert result.returncode == 1 and "no-such-thing" in result.stderr, variable
    # It fails once it has written its tree there, which spares the test a build.
    opgen_command("package", cwd=tmp_path, env={"OPGEN_CACHE_DIR": str(tmp_path / "cache"), "CXX": "--no-such-thing"})
    assert any((tmp_path / "cache").iterdir())
