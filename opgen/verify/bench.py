"""Times one op beside the same math as standard ONNX ops."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from opgen.errors import Fault
from opgen.lang.program import Program
from opgen.runtime.python.math.graph import walk
from opgen.verify.bench_shapes import memory_size
from opgen.verify.compare import Judge
from opgen.verify.data import Plan
from opgen.verify.raw_values import stored_bytes
from opgen.verify.subject import Case, RuntimeGap, Subject
from opgen.verify.timing import best_times, bound_call

_SECONDS = 0.6
# The standard ops hold a few of their largest values at once, at up to 8 bytes an element.
_BYTES_PER_ELEMENT = 32


@dataclass(frozen=True)
class Measurement:
    op: str
    sizes: dict[str, Any]
    dtypes: dict[str, str]
    microseconds: float
    gigabytes_per_second: float
    standard_microseconds: float | None
    speedup: float | None
    note: str


def _standard_session(subject: Subject, program: Program, plan: Plan, case: Case, threads: int) -> tuple[Any, str]:
    """The session, or None and why there is none."""
    if subject.op.form != "compute":
        return None, "a C++ body has no form in standard ops"
    nodes = walk(program.typing_of(case.combination).outputs.values())
    if max(math.prod(map(plan.rule.size, node.axes)) for node in nodes) * _BYTES_PER_ELEMENT > memory_size():
        return None, "the standard ops would not fit in memory"
    try:
        return subject.session(subject.model(case, with_shapes=True, casts=False), threads, portable=True), ""
    except RuntimeGap as gap:
        return None, str(gap)
    except Exception as error:
        name = subject.op.name
        raise Fault(f"the portable form of {name} fails: {error}", help=f"run `opgen test -k {name}`") from None


def measure(subject: Subject, program: Program, plan: Plan, case: Case, threads: int) -> Measurement:
    name = subject.op.name
    try:
        kernel, results = bound_call(
            subject.session(subject.model(case, with_shapes=True, casts=False), threads), case.feed
        )
    except Fault:
        raise
    except Exception as error:
        help = "if it is the random data that is refused, give the input a `range`"
        raise Fault(f"{name} fails with {case}: {error}", help=help) from None
    calls = {"kernel": kernel}
    session, note = _standard_session(subject, program, plan, case, threads)
    if session:
        calls["standard"], expected = bound_call(session, case.feed)
        if difference := Judge(subject, case).difference(results, expected):
            raise Fault(
                f"{name} disagrees with its standard ops, with {case}: {difference}", help=f"run `opgen test -k {name}`"
            )
    times = best_times(calls, _SECONDS, threads)
    moved = sum(map(stored_bytes, [*case.feed.values(), *results]))
    standard = times.get("standard")
    dtypes = {variable: dtype.name for variable, dtype in case.combination.items()}
    sizes = {**plan.sizes, **case.attributes}
    seconds = times["kernel"]
    return Measurement(
        name,
        sizes,
        dtypes,
        seconds * 1e6,
        moved / seconds / 1e9,
        standard and standard * 1e6,
        standard and standard / seconds,
        note,
    )
