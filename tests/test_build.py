"""`opgen build` and `opgen.load`, with the real compiler. One small project is built once, then put through a day."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support import ROOT, opgen_command, python, run, write_specs

from opgen import OpgenError
from opgen.platforms import PLATFORMS
from opgen.toolchain import headers, zig
from opgen.toolchain.build import build as build_package
from opgen.toolchain.programs import compiler

TEXT = """*/ "quotes" \"\"\" ''' \\n {{ 7 * 7 }} {% raw %} ${x} $<A> a|b `c` ??/ é中 %s {0} \\"""
SPEC = f"""
name: Shift
doc: &text {json.dumps(TEXT)}
inputs:
  x: {{type: "float32[N]", doc: *text}}
attributes:
  mode: {{type: string, default: *text, choices: [plain, *text], doc: *text}}
require:
  - {json.dumps(f"N > 0 or mode != {json.dumps(TEXT)}")}
outputs:
  y: float32[N]
compute: |
  # {TEXT}
  y = x + 1 if mode == {json.dumps(TEXT)} else x
"""
RUN = """
import sys, numpy
from support import run_op
def shifted(ops, **attributes):
    return float(run_op(ops, "shift", numpy.zeros(1, "float32"), **attributes)[0])
"""
BUILT = RUN + "sys.path.insert(0, 'build/python'); import shifts\n"


def start(*arguments, cwd, env=None):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]), **(env or {})}
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=cwd,
        env=environment,
        text=True,
        start_new_session=True,
        # A shell's background job inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )


def generate(folder, spec=SPEC):
    write_specs(folder / "specs", "shifts", spec)
    assert opgen_command("generate", cwd=folder).returncode == 0
    return folder


def build(folder):
    result = opgen_command("build", cwd=folder)
    assert result.returncode == 0, result.stderr
    return result


def check_interrupted_builds_recover(folder):
    for stop in (signal.SIGINT, signal.SIGKILL):
        process = start("-m", "opgen", "build", cwd=folder)
        assert any(line.startswith("[1/") for line in process.stderr)
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        assert "Traceback" not in process.communicate(timeout=300)[1]
        assert process.returncode == (130 if stop == signal.SIGINT else -stop)
        assert not (folder / "build/python").exists()


def check_two_builds_at_once(folder):
    processes = [start("-m", "opgen", "build", cwd=folder) for _ in range(2)]
    printed, progress = zip(*(process.communicate(timeout=600) for process in processes), strict=True)
    assert [process.returncode for process in processes] == [0, 0], progress
    assert {text.splitlines()[-1] for text in printed} == {str(folder / "build/python/shifts/libshifts.so")}
    assert "".join(progress).count("] shift for baseline") == 1
    assert "warning" not in "".join(progress)


def check_text_stays_text(folder):
    code = """
assert (shifted(shifts), shifted(shifts, mode=sys.argv[1]), shifted(shifts, mode="plain")) == (1, 1, 0)
assert shifts.reference.shift(numpy.zeros(1, "float32")) == 1
assert sys.argv[1] in shifts.reference.shift.__doc__
"""
    python(BUILT + code, TEXT, cwd=folder)
    page = (folder / "generated/docs/ops/shift.md").read_text(encoding="utf-8")
    tokens = MarkdownIt().enable("table").parse(page)
    cells = [after.content for token, after in zip(tokens, tokens[1:], strict=False) if token.type == "td_open"]
    assert TEXT in page
    assert cells[:3] == ["`x`", "`float32[N]`", TEXT]
    assert cells[-1].startswith(f"{TEXT} One of")


def check_an_edit_under_a_loaded_library(folder):
    assert build(folder).stderr == ""
    running = start("-c", BUILT + "print(shifted(shifts), flush=True); input(); print(shifted(shifts))", cwd=folder)
    assert running.stdout.readline() == "1.0\n"
    steps = build(generate(folder, SPEC.replace("x + 1", "x + 2"))).stderr.splitlines()
    assert all("shift for" in step or "Linking" in step for step in steps), steps
    assert running.communicate("\n", timeout=120)[0] == "1.0\n"
    assert python(BUILT + "print(shifted(shifts))", cwd=folder) == "2.0\n"


def check_a_failed_build_keeps_the_package(folder):
    faulty = "name: Shift\ninputs: {x: float32}\noutputs: {y: float32}\ncpp: undeclared();\n"
    result = opgen_command("build", cwd=generate(folder, faulty))
    assert (result.returncode, result.stdout) == (1, "")
    assert "ops.yaml:4:" in result.stderr
    assert python(BUILT + "print(shifted(shifts))", cwd=folder) == "2.0\n"


def check_replacing_a_built_in_op_warns(folder):
    spec = "name: QuickGelu\ndomain: com.microsoft\ninputs: {x: float32}\noutputs: {y: float32}\ncpp: return;\n"
    assert "warning: com.microsoft::QuickGelu replaces ONNX Runtime's own" in build(generate(folder, spec)).stderr


def test_a_working_day(tmp_path):
    """One test, since each step needs the build that the one before it left."""
    folder = generate(tmp_path / "mes opés, v2")
    check_interrupted_builds_recover(folder)
    check_two_builds_at_once(folder)
    check_text_stays_text(folder)
    check_an_edit_under_a_loaded_library(folder)
    check_a_failed_build_keeps_the_package(folder)
    check_replacing_a_built_in_op_warns(folder)


def test_two_processes_load_at_once(tmp_path):
    # The path in the doc keeps an earlier run's package from serving this one.
    write_specs(tmp_path / "specs", "twice_loaded", SPEC)
    (tmp_path / "specs/more.yaml").write_text(f"name: More\ndoc: {tmp_path}\nexternal: true\noutputs: {{y: 'bool[]'}}")
    code = RUN + "import opgen; ops = opgen.load('specs'); print(shifted(ops), ops.library_path())"
    processes = [start("-c", code, cwd=tmp_path) for _ in range(2)]
    (first, errors), (second, _) = (process.communicate(timeout=1200) for process in processes)
    assert first == second and first.startswith("1.0 "), errors


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"CXX": "g'++"}, ["CXX is `g'++`, which is not a program"]),
        ({"CXX": "false"}, ["CMake could not set up the build", "supports C++17"]),
        ({"OPGEN_XSIMD_INCLUDE": "specs"}, ["OPGEN_XSIMD_INCLUDE is specs, which has no xsimd/xsimd.hpp"]),
    ],
)
def test_a_missing_tool_is_named(variables, words, tmp_path):
    result = opgen_command("build", cwd=generate(tmp_path), env=variables)
    assert result.returncode == 1
    assert all(word in result.stderr for word in words), result.stderr


def test_with_no_compiler_zig_serves_or_its_extra_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.delenv("CXX", raising=False)
    assert "clang version" in run([*compiler(), "--version"]).stdout
    monkeypatch.setenv("CXX", sys.executable)
    assert compiler() == [sys.executable]
    monkeypatch.delenv("CXX")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    for needs_it in (compiler, lambda: zig.command(PLATFORMS["windows-x86_64"])):
        with pytest.raises(OpgenError, match=r'help: run `pip install "opgen\[zig\]"`'):
            needs_it()
    with pytest.raises(OpgenError, match=r"(?s)no C\+\+ compiler was found.*install g\+\+"):
        compiler()


def test_a_full_disk_is_not_blamed_on_the_compiler(tmp_path, monkeypatch):
    usage = shutil.disk_usage(generate(tmp_path))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=4096))
    monkeypatch.setenv("CXX", "false")
    with pytest.raises(OpgenError, match="No space left on device, while writing in .*build"):
        build_package(tmp_path / "generated", tmp_path / "build")


def test_what_cannot_be_built_is_refused(tmp_path):
    def refusal(*arguments):
        result = opgen_command("build", *arguments, cwd=tmp_path)
        assert result.returncode == 1
        return result.stderr

    assert "run `opgen generate specs/` first" in refusal()
    generate(tmp_path)
    assert "give -B a folder of its own" in refusal("-B", "generated")
    (tmp_path / "other").mkdir()
    (tmp_path / "other/CMakeCache.txt").write_text("CMAKE_HOME_DIRECTORY:INTERNAL=/another/project\n")
    assert "holds the CMake build of /another/project" in refusal("-B", "other")
    assert os.listdir(tmp_path / "other") == ["CMakeCache.txt"]
    (tmp_path / "generated/cpp/registry.cc").unlink()
    assert "registry.cc is missing" in refusal()
    with (tmp_path / "generated/.opgen-manifest").open("a") as manifest:
        manifest.write(f"{'0' * 64}  CMakeLists.txt\n")
    assert "only partly written" in refusal()


def unpack(header_set, destination):
    for path in (f"include/{header_set.marker}", "info/licenses/LICENSE"):
        (destination / path).parent.mkdir(parents=True, exist_ok=True)
        (destination / path).write_text("whole")
    return bytes.fromhex(header_set.sha256)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (ConnectionError("no route"), "(?s)cannot fetch the headers of xsimd.*no route.*OPGEN_XSIMD_INCLUDE"),
        (TimeoutError(), "no answer"),
        (OSError(28, "No space left on device"), "No space left"),
        (KeyboardInterrupt(), None),
        (None, "came with the SHA-256 00"),
    ],
)
def test_a_failed_fetch_says_so_and_the_next_recovers(failure, message, tmp_path, monkeypatch):
    def download(header_set, destination):
        unpack(header_set, destination)
        if failure is not None:
            raise failure
        return bytes(32)

    monkeypatch.setenv("OPGEN_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("OPGEN_XSIMD_INCLUDE", raising=False)
    monkeypatch.setattr(headers, "_download", download)
    with pytest.raises(OpgenError if message else KeyboardInterrupt, match=message):
        headers.include_folder(headers.XSIMD)
    assert os.listdir(tmp_path / "headers") == []

    # What a killed fetch leaves.
    Path(f"{headers.XSIMD.cached}.partial/kept/include").mkdir(parents=True)
    monkeypatch.setattr(headers, "_download", unpack)
    folder = headers.include_folder(headers.XSIMD)
    assert (folder / headers.XSIMD.marker).read_text() == "whole"

    monkeypatch.setattr(headers, "_download", download)
    assert headers.include_folder(headers.XSIMD) == folder
    monkeypatch.setenv("OPGEN_XSIMD_INCLUDE", str(shutil.move(folder, tmp_path / "local")))
    assert headers.include_folder(headers.XSIMD) == tmp_path / "local"
