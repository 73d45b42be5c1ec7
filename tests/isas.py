"""Runs a check under one instruction set. The set is chosen when a library loads, so each needs a process."""

import multiprocessing
import os
import platform
from pathlib import Path

import pytest

from opgen.loading import import_package

_FLAGS = {
    "baseline": set(),
    "avx2": {"avx2", "fma", "f16c"},
    "avx512": {"avx512f", "avx512cd", "avx512dq", "avx512bw", "avx512vl"},
}


def cpu_has(isa):
    """By the kernel's account, not the library's."""
    flags = Path("/proc/cpuinfo").read_text().split() if platform.machine() == "x86_64" else []
    return _FLAGS[isa] <= set(flags)


def _run(isa, folder, check, arguments):
    os.environ["OPGEN_ISA"] = isa
    ops = import_package(folder)
    assert ops.isa() == isa
    return check(ops, *arguments)


def in_process_with(isa, folder, check, *arguments, is_emulated=False):
    """Returns `check(ops, *arguments)`, where `ops` is the package in `folder`."""
    if not (is_emulated or cpu_has(isa)):
        pytest.skip(f"this CPU has no {isa}")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(_run, (isa, folder, check, arguments)).get(timeout=400)
