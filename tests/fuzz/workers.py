"""Runs the forms of a program in other processes, so that a crash or a hang is one program's failure."""

import contextlib
import functools
import multiprocessing
import os
import tempfile
from pathlib import Path

from forms import FORMS, Call, in_kernel, in_torch_kernel

from opgen.analysis import analyse
from opgen.loading import import_package
from opgen.verify.cuda_routes import find_route

CUDA = "cuda"
_SECONDS = 300


class Worker:
    """Runs the kernels under one instruction set or `cuda`, or, given none, the NumPy, torch and ONNX forms."""

    def __init__(self, package, isa, of_gradients):
        self.package, self.isa, self._serve = package, isa, _serve_gradients if of_gradients else _serve
        self._start()

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=self._serve, args=(theirs, self.package, self.isa), daemon=True)
        with find_route().for_children() if self.isa == CUDA else contextlib.nullcontext():
            self._process.start()
        theirs.close()

    def send(self, program, cases):
        self._pipe.send((program, cases))

    def receive(self, cases):
        """For each case, each form's outputs or the exception's text."""
        try:
            if self._pipe.poll(_SECONDS):
                return self._pipe.recv()
        except (EOFError, ConnectionError):
            pass
        self.close()
        text = f"Crash: the process hung or ended with status {self._process.exitcode}"
        self._start()
        return [{self.isa or "forms": text} for _ in cases]

    def close(self):
        self._process.kill()
        self._process.join()


def _imported(package, isa):
    os.environ.update({"OPGEN_ISA": isa} if isa not in (None, CUDA) else {})
    # A sanitizer is loaded here by now, and other programs must not get it.
    os.environ.pop("LD_PRELOAD", None)
    ops = import_package(package)
    assert isa in (None, ops.isa(), *ops.devices())
    return ops


def _serve(pipe, package, isa):
    os.environ["OMP_NUM_THREADS"] = "1"
    ops = _imported(package, isa)
    kernels = {f"{isa}, {threads} thread(s)": functools.partial(in_kernel, threads=threads) for threads in (1, 2)}
    forms = kernels if isa else {name: form for name, form in FORMS.items() if name != "kernel"}
    if isa == CUDA:
        route = find_route()
        forms = {"torch": functools.partial(in_torch_kernel, device=route.torch_device)}
        forms |= {CUDA: functools.partial(in_kernel, has_arena=False)} if route.is_emulated else {}
    while True:
        program, cases = pipe.recv()
        shapes = ["sizes", "rank", "nothing"][program.seed % 3]
        op = _analysed(program)
        calls = [Call(ops, op, case.inputs, case.attributes, case.wanted, shapes) for case in cases]
        results = zip(*(_attempt(form, calls) for form in forms.values()), strict=True)
        pipe.send([dict(zip(forms, each, strict=True)) for each in results])


def _serve_gradients(pipe, package, isa):
    import torch

    from fuzz.gradients import problem_with

    ops = _imported(package, isa)
    device = find_route().torch_device if isa == CUDA else "cpu"
    while True:
        program, cases = pipe.recv()
        torch.set_num_threads(1 + program.seed % 2)
        pipe.send([problem_with(ops, program, case, device) for case in cases])


def _analysed(program):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "op.yaml").write_text(program.spec())
        return analyse(Path(folder)).project.ops[0]


def _attempt(form, calls):
    """All at once, since making a session costs more than running it. If that fails, one by one."""
    try:
        return form(calls)
    except Exception as error:
        if len(calls) == 1:
            return [f"{type(error).__name__}: {error}"]
    return [_attempt(form, [call])[0] for call in calls]
