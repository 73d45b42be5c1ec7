"""Building `cpp` bodies: compiler errors, edited headers and `--debug`."""

import shutil
import sys

import numpy as np
import pytest
from support import opgen_command, python, run, run_op, write_specs

import opgen
from opgen.toolchain.compiler_output import condense

SPEC = """
    name: Pick
    types:
      T: [float32, float64]
    inputs:
      x: T[N, M]
      at: int64[2]
    outputs:
      y: T[]
    include: [offset.h]
    cpp: |
      const T picked = x(at(0), at(1));
      y() = picked + offset();
"""
HEADER = "int offset() { return 100; }\n"
CALL = """
    import sys
    sys.path.insert(0, "build/python")
    import numpy, picking, support
    for at in eval(sys.argv[1]):
        try:
            print(support.run_op(picking, "pick", numpy.arange(6.0).reshape(2, 3), at))
        except Exception as error:
            print(str(error).partition("Message: ")[2])
"""


def build(folder, spec=SPEC):
    write_specs(folder / "specs", "picking", spec, **{"offset.h": HEADER})
    assert opgen_command("generate", "specs", cwd=folder).returncode == 0
    return opgen_command("build", "--debug", cwd=folder)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debug")
    result = build(folder)
    assert (result.returncode, "warning" in result.stderr) == (0, False), result.stderr
    return folder


# One test, so that parallel workers do not each pay for the build.
def test_the_debug_loop(project):
    outside = [[2, 0], [0, 3], [1, -1], [-1, 2], [2**62, 0]]
    assert python(CALL, [[1, 2], *outside], cwd=project).splitlines() == [
        "105.0",
        *(f"Pick: index {at} is outside 'x', of shape [2, 3]" for at in outside),
    ]

    result = build(project, SPEC.replace("picked + offset()", "pickd + offset()"))
    assert result.returncode == 1
    assert result.stderr.count("error:") == 1, result.stderr
    assert "specs/ops.yaml:12:9: error: " in result.stderr and "y() = pickd + offset();" in result.stderr
    assert python(CALL, [[0, 1]], cwd=project) == "101.0\n"

    if not shutil.which("gdb"):
        pytest.skip("gdb is not installed; everything but the breakpoint was checked")
    script = project / "call.py"
    script.write_text("if True:" + CALL)
    commands = ["set breakpoint pending on", "break ops.yaml:12", "directory specs", "run", "print picked", "print M"]
    arguments = [part for command in commands for part in ("-ex", command)]
    gdb = ["gdb", "-batch", "-nx", "-iex", "set auto-load off", "-iex", "set debuginfod enabled off", *arguments]
    shown = run([*gdb, "--args", sys.executable, script, [[1, 1]]], cwd=project).stdout
    assert "ops.yaml:12\n12\t  y() = " in shown and "$1 = 4\n$2 = 3\n" in shown, shown


def test_editing_a_header_gives_the_new_code(tmp_path):
    headers = {"offset.h": '#include "nested.h"\n', "nested.h": HEADER}
    specs = write_specs(tmp_path, "edited", SPEC, **headers)
    before = opgen.load(specs)
    (specs / "nested.h").write_text(HEADER.replace("100", "200"))
    after = opgen.load(specs)
    assert [run_op(ops, "pick", np.ones((1, 1)), [0, 0]) for ops in (before, after)] == [101, 201]


def test_a_missing_header_is_reported_at_its_line(tmp_path):
    write_specs(tmp_path / "specs", "picking", SPEC, **{"ofset.h": HEADER})
    result = opgen_command("generate", "specs", cwd=tmp_path)
    assert result.returncode == 1
    assert "specs/ops.yaml:9:11: error: cannot find the header `offset.h`" in result.stderr


FAULTY = """
    name: Faulty
    types:
      T: [float32, float64]
    inputs: {x: "T[N]"}
    outputs: {y: "T[N]"}
    include: [faulty.h]
    cpp: |
      y(0) = x(0);

      {}
      {}
"""


@pytest.mark.parametrize("program", ["g++", "clang++"])
@pytest.mark.parametrize(
    ("lines", "places"),
    [
        (["x(0) = 1;", "OPGEN_CHECK(std::vector<T>());"], ["ops.yaml:10", "ops.yaml:11"]),
        (["std::sort(x.begin(), x.end());", "OPGEN_CHECK(N, std::pair<T, T>());"], ["ops.yaml:10", "ops.yaml:11"]),
        (["y(0) = halve(x(0));", ""], ["faulty.h:2"]),
        (["if (N) {", "return;"], ["ops.yaml:11"]),
    ],
)
def test_faults_inside_templates_and_macros_are_placed_in_the_spec(tmp_path, program, lines, places):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    header = "template <class T>\nT halve(T value) { return value >> 1; }\n"
    spec = FAULTY.replace("{}", lines[0], 1).replace("{}", lines[1], 1)
    specs = write_specs(tmp_path / "specs", "faulty", spec, **{"faulty.h": header})
    assert opgen_command("generate", "specs", cwd=tmp_path).returncode == 0
    sources = tmp_path / "generated" / "cpp"
    command = [program, "-std=c++17", "-fsyntax-only", "-DOPGEN_ISA=baseline", "-I", sources]
    output = run([*command, sources / "ops/faulty/kernel.cc"], env={"LC_ALL": "C"}).stderr
    errors, _ = condense(output, specs)
    found = sorted(":".join(error.removeprefix(f"{specs}/").split(":")[:2]) for error in errors)
    assert found == places, "\n".join(errors)
