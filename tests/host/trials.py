"""Valid, faulty and hostile calls of every op, each with what must come of it."""

import functools
import itertools
from dataclasses import dataclass, replace

import numpy as np
from signature_cases import SIGNATURES
from structure_cases import STRUCTURES, structure_calls
from support import ROOT, SPECS

from host.wire import encode_call
from opgen.analysis import analyse
from opgen.loading import import_package
from opgen.toolchain.cache import cached_package
from opgen.verify.cases import Cases
from opgen.verify.compare import Judge
from opgen.verify.oracle import Oracle
from opgen.verify.refusals import misshapen
from opgen.verify.subject import Case, Subject

BODIES = ROOT / "tests" / "bodies"


@dataclass
class Trial:
    subject: Subject
    case: Case
    expected: list | str | None
    """The outputs, or part of the error. With None the op may answer or refuse, but nothing else."""
    is_too_large: bool = False
    """Whether a host has refused to allocate its outputs."""

    @functools.cached_property
    def call(self):
        return encode_call(self.subject, self.case)

    @functools.cached_property
    def _judge(self):
        return Judge(self.subject, self.case)

    def problem(self, error, outputs):
        self.is_too_large |= "cannot allocate" in error
        if isinstance(self.expected, list):
            return error or self._judge.difference(outputs, self.expected)
        wanted = self.expected or f"{self.subject.op.name}: "
        if (error or self.expected) and wanted not in error:
            return f"expected the error `{wanted}`, but got {error or 'none'}"
        return None

    def __str__(self):
        return f"{self.subject.op.name} with {self.case}"


def subjects(specs):
    package = import_package(cached_package(specs, with_library=False).folder)
    return [Subject(op, package) for op in analyse(specs).project.ops]


def _outcome(function, *arguments):
    try:
        return function(*arguments)
    except (ValueError, IndexError, ZeroDivisionError):
        return None


def _hostile(case, rng):
    """Each numeric input in turn, with some or all of its elements extreme."""
    for position, array in enumerate(case.inputs):
        if array is None or array.dtype.kind in "Ob":
            continue
        if array.dtype.kind in "iu":
            limits = np.iinfo(array.dtype)
            values = [-1, 1000, limits.min, limits.max, limits.max // 4 + 1, *([2**32] if array.itemsize == 8 else [])]
        else:
            values = [np.nan, np.inf, -np.inf, 1e30, -1e30, 0]
        for value, share in itertools.product(values, (0.3, 1)):
            with np.errstate(over="ignore"):
                changed = np.where(rng.random(array.shape) < share, np.array(value).astype(array.dtype), array)
            yield replace(case, inputs=[*case.inputs[:position], changed, *case.inputs[position + 1 :]])


def _trials_of(subject, combination, with_hostile):
    op = subject.op
    oracle = Oracle(subject) if op.reference else None
    cases = Cases(subject, combination, oracle, seed=0)
    ordinary = [case for case in cases.ordinary() if not case.omitted_outputs]
    trials = [Trial(subject, case, oracle and _outcome(oracle, case)) for case in ordinary]
    assert not oracle or any(trial.expected for trial in trials), f"{op.name} was never compared with its oracle"
    yield from trials
    for case in itertools.chain(cases.non_finite(), cases.large()):
        # The oracles are too slow for these, and need not agree with a spec on NaN.
        yield Trial(subject, case, _outcome(subject.numpy_form, case) if op.form == "compute" else None)
    for case in misshapen(subject, ordinary[0]):
        try:
            subject.rule([each if each is None else each.shape for each in case.inputs], case.attributes)
        except ValueError as error:
            yield Trial(subject, case, str(error))
    if with_hostile:
        # One axis at a time that is empty, or longer than any vector.
        for name, length in itertools.product(cases.names, (0, 19)):
            for case in cases.make(cases.attribute_sets()[0], {name: (length,) if name in op.groups else length}):
                yield from (Trial(subject, each, None) for each in _hostile(case, cases.rng))


def catalogue_trials(specs=SPECS, with_hostile=False):
    """Hostile ones may ask for gigabytes, so their host must limit its allocations."""
    return [
        trial
        for subject in subjects(specs)
        for combination in subject.op.combinations
        for trial in _trials_of(subject, combination, with_hostile)
    ]


def body_trials():
    """Every way in which a body can fail, and every kind of tensor that it can have."""
    trials = []
    for subject in subjects(BODIES):
        if subject.op.name == "Misbehave":
            for how in range(21):
                case = Case({}, [np.array(how), np.ones(2, np.float32), None], {})
                trials.append(Trial(subject, case, "Misbehave: " if how else None))
        else:
            trials += [trial for each in subject.op.combinations for trial in _trials_of(subject, each, False)]
    return trials


def signature_trials():
    """Variadic outputs, state, and the dtypes of which an odd number ends within a byte."""
    return [
        trial
        for subject in subjects(SIGNATURES)
        for combination in subject.op.combinations
        for trial in _trials_of(subject, combination, False)
    ]


def structure_trials():
    """Sizes around the tiles and blocks of products and windows."""
    by_name = {subject.op.function_name: subject for subject in subjects(STRUCTURES)}
    return [
        Trial(
            by_name[call.function],
            Case({}, call.inputs, call.attributes or {}),
            [each.astype(np.float32) for each in call.expected],
        )
        for call in structure_calls()
    ]
