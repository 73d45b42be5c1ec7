"""Checks the catalogue's values when it is built by clang, built for aarch64, and run as an older x86 CPU.

Also checks a small project under more flags and linkers than the tests do.
"""

import argparse
import os
import shutil
import subprocess
import sys

import onnxruntime
from isas import cpu_has
from support import ISAS, SPECS

import opgen
from host import flags
from host.running import build_host, run_trials, runtime_library, work_folder
from host.trials import catalogue_trials
from opgen.toolchain.headers import HEADER_SETS, include_folder
from opgen.toolchain.programs import build_tool, compiler

_CROSS_COMPILER, _CROSS_ROOT = "aarch64-linux-gnu-g++", "/usr/aarch64-linux-gnu"


def build_with_plain_cmake(folder, cxx, *definitions):
    generated, build = folder / "generated", folder / "build"
    subprocess.run([sys.executable, "-m", "opgen", "generate", SPECS, "-o", generated], check=True)
    definitions += (f"CMAKE_CXX_COMPILER={cxx}", f"CMAKE_MAKE_PROGRAM={build_tool('ninja')}", "CMAKE_CXX_FLAGS=-Werror")
    definitions += tuple(f"{headers.variable}={include_folder(headers)}" for headers in HEADER_SETS)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count())
    for arguments in (
        ["-G", "Ninja", "--log-level=WARNING", "-S", generated, "-B", build, *(f"-D{each}" for each in definitions)],
        ["--build", build, "-j", jobs, "--", "--quiet"],
    ):
        subprocess.run([build_tool("cmake"), *arguments], check=True)
    return next(build.glob("lib*.so"))


def clang():
    folder, trials = work_folder("clang"), catalogue_trials()
    command = [build_host(folder, ["clang++"]), build_with_plain_cmake(folder, "clang++")]
    for isa in filter(cpu_has, ISAS):
        yield run_trials("clang", command, trials, isa, env={"OPGEN_ISA": isa})
    yield run_trials("clang, ONNX Runtime", [*command, runtime_library(onnxruntime.__path__[0])], trials)


def aarch64():
    folder = work_folder("aarch64")
    library = build_with_plain_cmake(
        folder, _CROSS_COMPILER, "CMAKE_SYSTEM_NAME=Linux", "CMAKE_SYSTEM_PROCESSOR=aarch64"
    )
    command = ["qemu-aarch64", "-L", _CROSS_ROOT, build_host(folder, [_CROSS_COMPILER]), library]
    yield run_trials("aarch64 under qemu", command, catalogue_trials(), "baseline")


def older_x86():
    trials = catalogue_trials()
    command = [build_host(work_folder("x86"), compiler()), opgen.load(SPECS).library_path()]
    for cpu, isa in flags.OLDER_CPUS.items():
        yield run_trials(f"{cpu} under qemu", ["qemu-x86_64", "-cpu", cpu, *command], trials, isa)


def users_flags():
    host = build_host(work_folder("x86"), compiler())
    for name, settings in (flags.IN_CI | flags.OTHERS).items():
        library = flags.build(settings, work_folder(f"flags-{name}"))
        flags.check_on_this_cpu(host, library)
        flags.check_on_older_cpus(host, library)
        print(f"{' '.join(settings)}: no problems", flush=True)
        yield True


PLATFORMS = {
    "clang": (clang, ["clang++"]),
    "aarch64": (aarch64, [_CROSS_COMPILER, "qemu-aarch64"]),
    "older-x86": (older_x86, ["qemu-x86_64"]),
    "flags": (users_flags, ["clang++", "ld.gold", "ld.lld", "qemu-x86_64"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PLATFORMS, action="append")
    chosen = [PLATFORMS[name] for name in parser.parse_args().only or PLATFORMS]
    if missing := [program for _, programs in chosen for program in programs if not shutil.which(program)]:
        packages = "clang lld qemu-user g++-aarch64-linux-gnu"
        sys.exit(f"error: {', '.join(missing)} not found; on Debian: apt install {packages}")
    passed = [outcome for check, _ in chosen for outcome in check()]
    return all(passed)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
