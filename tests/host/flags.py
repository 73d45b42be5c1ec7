"""Builds tests/flags with a user's compiler and flags, and runs it on this CPU and as older ones."""

import os
import shutil
import subprocess

import numpy as np
from isas import cpu_has
from support import ISAS, ROOT, opgen_command

from host.trials import subjects
from host.wire import decode_results, encode_call
from opgen.verify.subject import Case

PROJECT = ROOT / "tests" / "flags"
# SSE3 only; AVX but not AVX2; AVX2 but not AVX-512.
OLDER_CPUS = {"qemu64": "baseline", "SandyBridge": "baseline", "Haswell": "avx2"}

# CXX, CXXFLAGS and LDFLAGS.
IN_CI = {
    "lto": ("g++", "-flto", ""),
    "gold": ("g++", "-Ofast -march=native -mlzcnt -ffunction-sections", "-fuse-ld=gold -Wl,--gc-sections -ffast-math"),
    "lld": ("clang++", "-flto=thin -ffast-math -mavx2 -g -fdata-sections", "-fuse-ld=lld -Wl,--gc-sections -Ofast"),
}
OTHERS = {
    "lto-lld": ("g++ -mavx512f", "-flto=auto -g -fverbose-asm -fsingle-precision-constant", "-flto -fuse-ld=lld"),
    "parts-of-fast-math": (
        "g++",
        "-ffinite-math-only -fassociative-math -freciprocal-math -fno-signed-zeros -fno-trapping-math -mfpmath=387",
        "-Ofast -funsafe-math-optimizations -static-libstdc++ -Wl,--gc-sections",
    ),
    "clang-ld": ("clang++", "-flto -Ofast -march=native -Werror", ""),
    "clang-gold-ctors": ("clang++", "-fno-use-init-array -ffp-model=fast", "-fuse-ld=gold -Wl,--icf=all"),
}


def missing_programs(settings):
    compiler, _, link_flags = settings
    linkers = [f"ld.{name}" for name in ("gold", "lld") if f"-fuse-ld={name}" in link_flags]
    return [program for program in (compiler.split()[0], *linkers) if not shutil.which(program)]


def build(settings, folder):
    assert opgen_command("generate", PROJECT, "--force", cwd=folder).returncode == 0
    result = opgen_command("build", cwd=folder, env=dict(zip(("CXX", "CXXFLAGS", "LDFLAGS"), settings, strict=True)))
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()[-1]


def check(command, isa, cap=""):
    """`command` is the host and the library, which must choose `isa`."""
    level, at = ISAS.index(isa), np.array(100)
    x = np.array([np.nan, 3e-310, 0.7, 3, 1, -0.0, np.inf] * 5)
    strict = np.where(np.isnan(x), -1, np.where(x < 1, x / 10, (x + 1e16) - 1e16 + 0.1))
    cases = {
        "Tables": (at, np.array([level, 100**2, 99**2, 99**2 + 1, 100**3, 7])),
        "Shared": (at, np.array([300, 99 * 7])),
        "StrictBody": (x, strict),
        "StrictMath": (x, strict),
    }
    ops = {subject.op.name: subject for subject in subjects(PROJECT)}
    calls = b"".join(encode_call(ops[name], Case({}, [given], {})) for name, (given, _) in cases.items())
    environment = {**os.environ, "OPGEN_ISA": cap}
    result = subprocess.run(command, input=calls, capture_output=True, env=environment, timeout=120, check=False)
    assert result.returncode == 0, (command, result.returncode, result.stderr)
    chosen, results = decode_results(result.stdout)
    assert chosen == isa
    for (name, (_, expected)), (error, outputs) in zip(cases.items(), results, strict=True):
        assert not error and outputs[0].tobytes() == expected.tobytes(), (command, name, error, outputs)
    events = [line for line in result.stderr.decode().splitlines() if not line.startswith("qemu")]
    kinds = ("constructed", "started", "ended", "destroyed")
    assert sorted(events) == sorted(f"{kind} {each}" for kind in kinds for each in {0, level}), (command, events)


def check_on_this_cpu(host, library):
    for isa in filter(cpu_has, ISAS):
        check([host, library], isa, cap=isa)


def check_on_older_cpus(host, library):
    for cpu, isa in OLDER_CPUS.items():
        check(["qemu-x86_64", "-cpu", cpu, host, library], isa)
