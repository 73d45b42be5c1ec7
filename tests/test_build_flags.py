"""Whatever flags and linker a user builds with, the library gives the same values on every CPU."""

import platform
import shutil

import pytest
from host import flags
from host.running import build_host
from support import run

from opgen import OpgenError
from opgen.resources import RUNTIME
from opgen.toolchain.build import check_loads
from opgen.toolchain.programs import build_tool, compiler

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several instruction sets")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build_host(tmp_path_factory.mktemp("host"), compiler())


@pytest.mark.parametrize("name", flags.IN_CI)
@pytest.mark.slow
def test_values_and_globals_are_right_on_every_cpu(name, host, tmp_path):
    if missing := flags.missing_programs(flags.IN_CI[name]):
        pytest.skip(f"{' and '.join(missing)} not installed")
    library = flags.build(flags.IN_CI[name], tmp_path)
    flags.check_on_this_cpu(host, library)
    if not shutil.which("qemu-x86_64"):
        pytest.skip("qemu-x86_64 is not installed; everything but the older CPUs was checked")
    flags.check_on_older_cpus(host, library)


def test_a_library_that_flushes_subnormals_is_refused(tmp_path):
    (tmp_path / "a.cc").write_text('extern "C" void* RegisterCustomOps() { return nullptr; }')
    start_up = run([*compiler(), "-print-file-name=crtfastmath.o"]).stdout.strip()
    assert run([*compiler(), "-shared", "-fPIC", "a.cc", start_up, "-o", "liba.so"], cwd=tmp_path).returncode == 0
    with pytest.raises(OpgenError, match="flush subnormal numbers to zero"):
        check_loads(tmp_path / "liba.so", {})


@pytest.mark.parametrize(
    ("target", "section"),
    [
        ("x86_64-linux-gnu", b".init_array"),
        ("x86_64-w64-windows-gnu", b".ctors"),
        ("x86_64-apple-macos11", b"__mod_init_func"),
    ],
)
def test_constructors_are_taken_from_the_loader_in_each_object_format(target, section, tmp_path):
    if not shutil.which("clang++"):
        pytest.skip("clang++ is not installed")
    (tmp_path / "a.cc").write_text("int make(); int plain = make(); inline int shared = make();")
    command = ["clang++", f"--target={target}", "-std=c++17", "-o", "a.o", "-c", "a.cc"]
    launcher = [build_tool("cmake"), "-P", RUNTIME / "cpp/opgen/defer_globals.cmake", "--"]
    for prefix, loader_has_them in (([], True), (launcher, False)):
        result = run([*prefix, *command], cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        assert (section in (tmp_path / "a.o").read_bytes()) == loader_has_them
