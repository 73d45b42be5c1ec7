"""Runs the checks in child processes: one for each instruction set, and a new one after each crash."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Generator, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from opgen.errors import Fault
from opgen.loading import import_package
from opgen.spec.model import Op
from opgen.verify.checks import Checker, Outcome
from opgen.verify.cuda_routes import Route
from opgen.verify.cuda_subject import CudaSubject
from opgen.verify.subject import Subject

_SECONDS_PER_CALL = 120


class Job(NamedTuple):
    folder: Path
    isa: str
    seed: int
    with_other_forms: bool
    builds_gradients: bool
    cuda: Route | None = None


def _work(pipe: Connection, job: Job, ops: list[Op]) -> None:
    folder, isa, seed, with_other_forms, builds_gradients, cuda = job
    # Ctrl-C reaches the parent too, which ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["OPGEN_ISA"] = isa
    if cuda and cuda.sanitizer:
        # It is loaded here now, and the compiler of a late gradient must not get it.
        del os.environ["LD_PRELOAD"]
    package = import_package(folder, cuda.options) if cuda else import_package(folder)
    if not builds_gradients:
        package._library.late_gradients = None
    if package.isa() != isa:
        raise RuntimeError(f"asked for {isa}, but the library chose {package.isa()}")
    for op in ops:
        subject = CudaSubject(op, package, cuda) if cuda else Subject(op, package)
        pipe.send(Checker(subject, seed, with_other_forms, pipe.send).run())


def outcomes(job: Job, ops: list[Op]) -> Generator[Outcome, None, None]:
    """One for each op, in order."""
    context = multiprocessing.get_context("spawn")
    done = 0
    while done < len(ops):
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(sender, job, ops[done:]))
        with job.cuda.for_children() if job.cuda else contextlib.nullcontext():
            worker.start()
        sender.close()
        try:
            for outcome in _listen(receiver, worker, len(ops) - done, job):
                done += 1
                yield outcome
        finally:
            worker.kill()
            worker.join()
            receiver.close()


def _listen(receiver: Connection, worker: Any, count: int, job: Job) -> Iterator[Outcome]:
    for _ in range(count):
        message: str | Outcome = ""
        try:
            while isinstance(message, str):
                if not receiver.poll(_SECONDS_PER_CALL):
                    yield Outcome(failure=f"no answer in {_SECONDS_PER_CALL} seconds\nwith {message}")
                    return
                message = receiver.recv()
        except (EOFError, BrokenPipeError):
            worker.join()
            cause = signal.Signals(-worker.exitcode).name if worker.exitcode < 0 else f"status {worker.exitcode}"
            help = "`opgen build --debug` checks the indices that a C++ body uses"
            if job.cuda:
                help = "a sanitizer's report, if there is one, stands above"
            yield Outcome(
                failure=str(Fault(f"the process ended with {cause}\nwith {message or 'no call yet'}", help=help))
            )
            return
        yield message
