"""`--isa native`."""

import json

import pytest
from isas import cpu_has
from support import ISAS, opgen_command, python, twofold, write_specs

import opgen

BEST = [isa for isa in ISAS if cpu_has(isa)][-1]


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    return write_specs(tmp_path_factory.mktemp("native") / "specs", "native_ops", twofold())


def test_build_compiles_one_set_and_its_library_refuses_a_lower_one(specs):
    assert opgen_command("generate", cwd=specs.parent).returncode == 0
    result = opgen_command("build", "--isa", "native", cwd=specs.parent)
    assert result.returncode == 0, result.stderr
    assert [path.name for path in (specs.parent / "build" / "CMakeFiles").glob("math_*")] == [f"math_{BEST}.dir"]
    code = """
        import sys
        sys.path.insert(0, "build/python")
        import native_ops
        try:
            print(native_ops.isa())
        except ValueError as error:
            print(error)
    """
    assert python(code, cwd=specs.parent).strip() == BEST
    refusal = python(code, cwd=specs.parent, env={"OPGEN_ISA": "baseline"})
    assert BEST == "baseline" or f"has only {BEST} kernels, but this CPU or OPGEN_ISA allows baseline" in refusal


def test_load_test_and_bench_take_it(specs, tmp_path):
    assert python("import opgen; print(opgen.load(isa='native').isa())", cwd=specs.parent).strip() == BEST
    result = opgen_command("test", specs, "--isa", "native")
    assert f"instruction sets: {BEST}\n" in result.stdout and "1 passed" in result.stdout
    assert opgen_command("bench", specs, "--isa", "native", "--json", tmp_path / "times.json").returncode == 0
    assert json.loads((tmp_path / "times.json").read_text())["isa"] == BEST


def test_load_names_its_choices(specs):
    with pytest.raises(opgen.OpgenError, match="`isa` must be `all` or `native`, but is `avx2`"):
        opgen.load(specs, isa="avx2")
