"""`opgen package`."""

import base64
import csv
import hashlib
import os
import re
import sys
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import onnx
import pytest
import signature_cases
from onnx import helper
from packaging import tags
from packaging.metadata import Metadata
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from support import ROOT, declared, opgen_command, run, write_specs

from opgen.packaging.notices import notices
from opgen.packaging.platform_needs import read_needs
from opgen.toolchain.headers import XSIMD, include_folder
from opgen.toolchain.programs import compiler

SPEC = "name: Twice\ninputs: {x: 'float32[N]'}\noutputs: {y: 'float32[N]'}\ncompute: y = 2 * x\n"


def package(folder, *arguments):
    result = opgen_command("package", *arguments, cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / result.stdout.splitlines()[-1], result.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    with (write_specs(folder / "specs", "Shipped_ops", SPEC) / "opgen.yaml").open("a") as settings:
        settings.write("package_version: 1.02.0rc1\n")
    return folder


@pytest.fixture(scope="module")
def wheel(project):
    return package(project)[0]


def test_the_metadata_is_valid_and_forces_no_runtime(wheel):
    name, version, _, (tag,) = parse_wheel_filename(wheel.name)
    assert (name, str(version), tag.interpreter, tag.abi) == ("shipped-ops", "1.2.0rc1", "py3", "none")
    assert tag in set(tags.sys_tags())
    archive, info = zipfile.ZipFile(wheel), "shipped_ops-1.2.0rc1.dist-info"
    assert f"Tag: {tag}\n" in archive.read(f"{info}/WHEEL").decode()
    fields = Metadata.from_email(archive.read(f"{info}/METADATA"))
    assert fields.version == version
    assert [each.name for each in fields.requires_dist if each.marker is None] == ["numpy"]
    assert {"Shipped_ops/py.typed", "Shipped_ops/libShipped_ops.so"} <= set(archive.namelist())
    licences = b"".join(archive.read(f"{info}/licenses/{file}") for file in fields.license_files)
    assert b"Permission is hereby granted" in licences
    assert b"Redistribution and use in source and binary forms" in licences

    rows = list(csv.reader(archive.read(f"{info}/RECORD").decode().splitlines()))
    assert sorted(row[0] for row in rows) == sorted(archive.namelist())
    for path, digest, size in rows[:-1]:
        content = archive.read(path)
        assert base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=") == hashlib.sha256(content).digest()
        assert int(size) == len(content)


def test_it_is_reproducible_and_says_what_the_library_needs(project, wheel, tmp_path):
    again, output = package(project, "-o", tmp_path / "again")
    assert again.read_bytes() == wheel.read_bytes()
    library = zipfile.ZipFile(wheel).extract("Shipped_ops/libShipped_ops.so", tmp_path)
    symbols = run(["objdump", "-T", library]).stdout
    minor = max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols)))
    assert int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]) >= minor
    assert read_needs(Path(library)).platform_tag in wheel.name
    assert f"glibc 2.{minor} or later" in output
    newest = max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", symbols)))
    assert f"GLIBCXX_3.4.{newest}" in output


def environment_with(folder, wheel, requirements):
    """The wheel, beside only these distributions and what they require. Links spare it the network."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    waiting, linked = list(requirements), set()
    while waiting:
        distribution = metadata.distribution(waiting.pop())
        if distribution.name not in linked:
            linked.add(distribution.name)
            waiting += required(distribution.requires or [], "")
            for top in {file.parts[0] for file in distribution.files} - {"..", *os.listdir(site)}:
                (site / top).symlink_to(distribution.locate_file(top))
    zipfile.ZipFile(wheel).extractall(site)
    return folder / "bin/python"


def required(lines, extra):
    return [each.name for each in map(Requirement, lines) if not each.marker or each.marker.evaluate({"extra": extra})]


def requirements_of(wheel):
    return metadata.PathDistribution(zipfile.Path(wheel, "shipped_ops-1.2.0rc1.dist-info/")).requires


USES = {
    "onnxruntime": "assert ops.session('model.onnx').run(None, {'x': x})[0].tolist() == [2, 4]",
    "onnx": """
import onnx.reference
ops.register_schemas()
assert ops.nodes.twice(["x"], ["y"]).domain == ops.opset_imports()[0].domain
assert ops.reference.twice(x).tolist() == [2, 4] and ops.reference.evaluators()
assert onnx.reference.ReferenceEvaluator(ops.portable("model.onnx")).run(None, {"x": x})[0].tolist() == [2, 4]
""",
    "torch": """
import torch
class Model(torch.nn.Module):
    def forward(self, x):
        return ops.torch.twice(x)
assert Model()(torch.tensor(x)).tolist() == [2, 4]
for dynamo in (True, False):
    ops.torch.export(Model().eval(), (torch.tensor(x),), "exported.onnx", dynamo=dynamo)
""",
}


@pytest.mark.parametrize("extra", USES)
def test_each_extra_is_enough_for_its_uses(wheel, tmp_path, extra):
    names = required(requirements_of(wheel), extra)
    interpreter = environment_with(tmp_path / "env", wheel, names)
    save_model(tmp_path / "model.onnx")
    # The CPU build would overwrite a user's onnxruntime-gpu.
    start = f"""
import importlib.util, numpy, Shipped_ops as ops
assert bool(importlib.util.find_spec("onnxruntime")) == {extra == "onnxruntime"}
x = numpy.float32([1, 2])
"""
    result = run([interpreter, "-I", "-c", start + USES[extra]], cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_wheel_and_opgen_have_one_floor_for_torch(wheel):
    (floor,) = re.findall(r'^torch = \["(torch>=[\d.]+)"', (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
    assert f'{floor}; extra == "torch"' in requirements_of(wheel)


def save_model(path):
    values = [declared(name, "float32", [2]) for name in "xy"]
    graph = helper.make_graph(
        [helper.make_node("Twice", "x", "y", domain="test.Shipped_ops")], "g", values[:1], values[1:]
    )
    imports = [helper.make_opsetid("", 18), helper.make_opsetid("test.Shipped_ops", 1)]
    onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=10), path)


def test_the_wheel_runs_a_model_without_opgen_or_onnx(wheel, tmp_path):
    save_model(tmp_path / "model.onnx")
    venv.create(tmp_path / "env", symlinks=True)
    interpreter, (site,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/python*/site-packages")
    # Linked, so that the test needs no network.
    for distribution in map(metadata.distribution, ("numpy", "onnxruntime")):
        for top in {file.parts[0] for file in distribution.files} - {".."}:
            (site / top).symlink_to(distribution.locate_file(top))
    clean = {"PYTHONPATH": ""}
    result = run([sys.executable, "-m", "pip", "--python", interpreter, "install", "--no-index", wheel], env=clean)
    assert result.returncode == 0, result.stderr
    code = """if True:
        import importlib.util, numpy, Shipped_ops
        assert not any(map(importlib.util.find_spec, ["opgen", "onnx", "yaml"]))
        print(Shipped_ops.session("model.onnx").run(None, {"x": numpy.float32([1, 2.5])})[0].tolist())
        Shipped_ops.nodes
    """
    result = run([interpreter, "-I", "-c", code], cwd=tmp_path, env={**clean, "PATH": ""})
    assert result.stdout == "[2.0, 5.0]\n", result.stderr
    assert "No module named 'onnx'; install it, or the extra `Shipped_ops[onnx]`" in result.stderr


def test_a_library_that_needs_another_is_not_called_manylinux(tmp_path):
    (tmp_path / "a.cc").write_text("int a() { return 1; }")
    (tmp_path / "b.cc").write_text('#include <cstdio>\nint a(); int b() { return a() + std::puts(""); }')
    for arguments in (["a.cc", "-o", "liba.so"], ["b.cc", "-o", "libb.so", "-L.", "-la"]):
        assert run([*compiler(), "-shared", "-fPIC", *arguments], cwd=tmp_path).returncode == 0
    needs = read_needs(tmp_path / "libb.so")
    assert needs.platform_tag.startswith("linux_")
    assert "The wheel does not hold liba.so" in str(needs)


@pytest.mark.slow
def test_a_library_that_every_linux_has_is_named_and_keeps_the_tag():
    needs = read_needs(Path(signature_cases.load().library_path()))
    assert needs.platform_tag.startswith("manylinux_")
    assert "libz.so.1" in str(needs)


def test_a_local_copy_of_the_headers_gives_its_own_licence(tmp_path, monkeypatch, capsys):
    marker = tmp_path / "third_party/xsimd/include" / XSIMD.marker
    marker.parent.mkdir(parents=True)
    marker.write_bytes((include_folder(XSIMD) / XSIMD.marker).read_bytes())
    (tmp_path / "LICENSE").write_text("The user's own licence")
    monkeypatch.setenv(XSIMD.variable, str(tmp_path / "third_party/xsimd"))
    monkeypatch.setattr(type(XSIMD), "licence", Path(tmp_path / "nothing was fetched"))
    assert b"BSD 3-Clause" in notices(None)["LICENSE.xsimd"]
    assert "put the LICENSE of xsimd" in capsys.readouterr().err

    (tmp_path / "third_party/xsimd/LICENSE").write_text("Copyright Johan Mabille")
    assert notices(None)["LICENSE.xsimd"] == b"Copyright Johan Mabille"


def test_faulty_specs_leave_no_wheel(tmp_path):
    write_specs(tmp_path / "specs", "unshipped", SPEC.replace("2 * x", "2 * z"))
    result = opgen_command("package", cwd=tmp_path)
    assert result.returncode == 1
    assert "specs/ops.yaml:4:" in result.stderr
    assert not (tmp_path / "dist").exists()
