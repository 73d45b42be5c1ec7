"""Runs the checks in child processes: one for each instruction set, and a new one after each crash."""

from __future__ import annotations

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
from opgen.verify.subject import Subject

_SECONDS_PER_CALL = 120


class Job(NamedTuple):
    folder: Path
    isa: str
    seed: int
    with_other_forms: bool
    builds_gradients: bool


def _work(pipe: Connection, job: Job, ops: list[Op]) -> None:
    folder, isa, seed, with_other_forms, builds_gradients = job
    # Ctrl-C reaches the parent too, which ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["OPGEN_ISA"] = isa
    package = import_package(folder)
    if not builds_gradients:
        package._library.late_gradients = None
    if package.isa() != isa:
        raise RuntimeError(f"asked for {isa}, but the library chose {package.isa()}")
    for op in ops:
        pipe.send(Checker(Subject(op, package), seed, with_other_forms, pipe.send).run())


def outcomes(job: Job, ops: list[Op]) -> Generator[Outcome, None, None]:
    """One for each op, in order."""
    context = multiprocessing.get_context("spawn")
    done = 0
    while done < len(ops):
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=_work, args=(sender, job, ops[done:]))
        worker.start()
        sender.close()
        try:
            for outcome in _listen(receiver, worker, len(ops) - done):
                done += 1
                yield outcome
        finally:
            worker.kill()
            worker.join()
            receiver.close()


def _listen(receiver: Connection, worker: Any, count: int) -> Iterator[Outcome]:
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
            yield Outcome(
                failure=str(Fault(f"the process ended with {cause}\nwith {message or 'no call yet'}", help=help))
            )
            return
        yield message
