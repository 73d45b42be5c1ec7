"""CUDA kernels on the emulator: `opgen test --cuda`, planted faults, and how each host hands over its stream."""

import re
import textwrap

import pytest
from support import ROOT, opgen_command, python, write_specs

from opgen.analysis import analyse
from opgen.cli import main
from opgen.commands import test as test_command
from opgen.emit import tree
from opgen.toolchain.cache import cached_package
from opgen.toolchain.cmake import BACKWARD
from opgen.verify.cuda_routes import emulated_route
from opgen.verify.workers import Job, outcomes

SPECS = ROOT / "tests" / "cuda"


@pytest.fixture(autouse=True)
def on_the_emulator(monkeypatch):
    monkeypatch.setattr(test_command, "find_route", emulated_route)


def test_math_and_bodies_pass_and_an_op_without_a_body_is_skipped(capfd):
    status, output = main(["test", "--cuda", str(SPECS)]), capfd.readouterr().out
    assert status == 0, output
    assert "CUDA kernels run on the emulator, with sanitizers" in output
    assert "skipped OnHost: it has no `cuda` body, so it stays on the CPU" in output
    assert "8 passed, 0 failed, 1 skipped" in output


def _package():
    return cached_package(SPECS, options=emulated_route().options | BACKWARD | {"OPGEN_HIGHEST_ISA": "baseline"}).folder


@pytest.mark.slow
def test_with_no_provider_the_calls_go_through_torch():
    job = Job(_package(), "baseline", 0, True, True, emulated_route()._replace(has_provider=False))
    pick, unpack = outcomes(job, [op for op in analyse(SPECS).project.ops if op.name in ("Pick", "Unpack")])
    assert pick.comparisons and not pick.failure, pick
    assert not unpack.failure and "which torch lacks" in " ".join(unpack.notes), unpack


_OWN_SHUFFLE = """#include <cuda_runtime.h>
#define __shfl_xor_sync __shfl_down_sync
#define Team PlantedTeam
#include "opgen/cuda/compute.cuh"
"""
_SORTED = "outputs: {y: 'int64[N, D]'}\ncompute: y = argsort(x, D)"
_CENTRED = "outputs: {y: 'float32[N, D]'}\ncompute: y = x - sum(x, D)"
# Each op's math, the text to find in its kernel, what to put there, and what the failure then says.
_PLANTED = {
    "NoBarrier": (_SORTED, r"team\.sync\(\);", "", "against the NumPy form"),
    "LoneBarrier": (_SORTED, r"team\.sync\(\);", "if (team.leads()) __syncthreads();", "reach the barrier"),
    "WrongShuffle": (_CENTRED, r'#include "opgen/cuda/compute.cuh"', _OWN_SHUFFLE, "against the NumPy form"),
    "PastTheEnd": (_CENTRED, r"\(0, D, ", "(0, D + 1, ", "a sanitizer's report"),
    "Sound": (_SORTED, "namespace", "namespace", None),
}


def test_planted_faults_are_caught(tmp_path, monkeypatch, capfd):
    # The cache knows a project by its text, so that names what is planted.
    specs = (
        f"# {find!r} {put!r}\nname: {name}\ninputs: {{x: 'float32[N, D]'}}\n{math}\n"
        for name, (math, find, put, _) in _PLANTED.items()
    )
    write_specs(tmp_path, "planted_cuda", "---\n".join(specs))
    generate = tree.generated_files

    def planted(library, *arguments):
        files = generate(library, *arguments)
        for op in library.project.ops:
            path, (_, find, put, _) = f"cpp/ops/{op.snake_name}/kernel.cu", _PLANTED[op.name]
            files[path], count = re.subn(find, put, files[path])
            assert count, op.name
        return files

    monkeypatch.setattr(tree, "generated_files", planted)
    assert main(["test", "--cuda", str(tmp_path)]) == 1
    output, errors = capfd.readouterr()
    verdicts = dict(re.findall(r"^(?:FAILED|ok) +(\w+)(.*(?:\n .*)*)", output, re.MULTILINE))
    for name, (*_, expected) in _PLANTED.items():
        assert (expected or " checks") in verdicts[name], output
    assert "heap-buffer-overflow" in errors


_PROLOGUE = """
import ctypes, os, sys
from pathlib import Path
import numpy as np
from opgen.loading import import_package

del os.environ["CUDA_LAUNCH_BLOCKING"], os.environ["LD_PRELOAD"]
ops = import_package(Path(sys.argv[1]))
library = ctypes.CDLL(ops.library_path())
library.opgen_emulator_log.restype = ctypes.POINTER(ctypes.c_int64 * 4)
log = library.opgen_emulator_log().contents
LAUNCHES, WAITS, STREAM, DEVICE = range(4)
"""


def emulated(code):
    folder = _package()
    with emulated_route().for_children():
        return python(_PROLOGUE + textwrap.dedent(code), folder)


def test_a_session_waits_only_for_an_op_that_can_fail_and_then_fails_that_run():
    emulated("""
        import pytest
        from support import run_op

        assert ops.devices() == ("cpu", "cuda")
        x = np.arange(100_000, dtype=np.float32) % 7
        assert run_op(ops, "total", x) == x.sum() and (log[LAUNCHES], log[WAITS]) == (2, 0)
        table = x[:12].reshape(3, 4)
        with pytest.raises(Exception, match="Pick: index 1099511627776 is outside axis V, of size 3"):
            run_op(ops, "pick", table, np.array([0, 2**40]))
        assert (run_op(ops, "pick", table, np.array([2, 0])) == table[[2, 0]]).all() and log[WAITS] == 2
        with pytest.raises(Exception, match="LookUp: index -1 is outside axis table, of size 3"):
            run_op(ops, "look_up", np.array([-1]))
    """)


def test_torch_launches_on_its_stream_never_waits_and_reports_a_fault_in_the_next_call():
    emulated("""
        import pytest, torch

        ops.torch
        kernels = sys.modules[f"{ops.__name__}._runtime.torch.cuda_kernel"]
        kernels.current_stream = lambda device: 0x5000

        def plain(x, weight):
            return x * (x.square().mean(-1, keepdim=True) + 0.001).rsqrt() * weight

        # Aligned, and then not: packs must not be used where an address rules them out.
        for start in (0, 1):
            x = torch.randn(start + 5 * 64)[start:].view(5, 64).requires_grad_()
            weight = torch.randn(64, requires_grad=True)
            y = ops.torch.normalise(x, weight)
            torch.testing.assert_close(y, plain(x, weight))
            before, upstream, kernels.current_stream = log[LAUNCHES], torch.randn(5, 64), lambda device: 0x6000
            found = torch.autograd.grad(y, (x, weight), upstream)
            torch.testing.assert_close(found, torch.autograd.grad(plain(x, weight), (x, weight), upstream))
            assert log[LAUNCHES] == before + 2 and log[STREAM] == 0x6000

        compiled = torch.compile(ops.torch.normalise, backend="aot_eager", fullgraph=True)
        before = log[LAUNCHES]
        torch.testing.assert_close(torch.autograd.grad(compiled(x, weight), (x, weight), upstream), found)
        assert log[LAUNCHES] == before + 3

        ops.torch.pick(torch.ones(3, 4), torch.tensor([7]))
        message = "Total: an earlier call on the GPU failed.*Pick: index 7 is outside axis V, of size 3"
        with pytest.raises(RuntimeError, match=message):
            ops.torch.total(torch.ones(3))
        assert ops.torch.total(torch.ones(100_000)) == 100_000 and log[WAITS] == 0
    """)


def test_explain_shows_the_launches():
    output = opgen_command("explain", SPECS, "-k", "Normalise", "--cuda").stdout
    assert "launch over (batch):" in output and "spread over the team in packs" in output
