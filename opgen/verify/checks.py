"""Everything that `opgen test` checks of one op, under the instruction set of this process."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from opgen.errors import OpgenError
from opgen.runtime.python.model.dtypes import FLOAT8, NOT_IN_TORCH
from opgen.spec.model import Array, Combination
from opgen.verify.cases import Cases
from opgen.verify.compare import Judge
from opgen.verify.data import example_case
from opgen.verify.gradients import GradientCheck
from opgen.verify.inference import inference_problems
from opgen.verify.oracle import Oracle
from opgen.verify.refusals import misattributed, miscounted, misshapen
from opgen.verify.subject import Case, RuntimeGap, Subject

# The other forms are slower to set up, and have no vector tails to get wrong.
_OTHER_FORMS_EVERY = 4
_MOST_ELEMENTS_FOR_GRADIENTS = 2000
# What the library says of a body that is at fault, the first two in a debug build. None is a rightful refusal.
_FAULTY_BODY = re.compile(
    r"index \[.*\] is outside '|an index is outside its list|index -?\d+ is outside '.*', which has \d+ tensors"
    r"|the body indexed '|has a dynamic size, but the body|' is allocated (twice|with shape)|so it is allocated already"
    r"|CUDA reports: "
)

Result = TypeVar("Result")


@dataclass
class Outcome:
    comparisons: int = 0
    failure: str | None = None
    notes: list[str] = field(default_factory=list)


class _Mismatch(Exception):
    pass


class Checker:
    def __init__(self, subject: Subject, seed: int, with_other_forms: bool, announce: Callable[[str], None]) -> None:
        """`announce` is told of each call before it is made, so that a crash can be traced to it."""
        self.subject, self.op, self.seed = subject, subject.op, seed
        self.with_other_forms, self.announce = with_other_forms, announce
        self.outcome = Outcome()
        self.oracle: Oracle | None = None
        self._kernel_error = self._case = ""
        # By the position of the type combination.
        self._kernel_answers: Counter[int] = Counter()
        self._oracle_answers: Counter[int] = Counter()
        self._oracle_errors: dict[int, str] = {}
        self._fullest: dict[int, Case] = {}
        """The answered call that has the most axes to get wrong."""
        self._inferred_kinds: set[str] = set()
        self._combinations = list(filter(subject.can_run, self.op.combinations))

    def run(self) -> Outcome:
        try:
            self.oracle = Oracle(self.subject) if self.op.reference else None
            self._examples()
            for combination in self._combinations:
                self._generated(combination)
            self._conclude()
        except _Mismatch as mismatch:
            self.outcome.failure = f"{mismatch}\nwith {self._case}"
        except OpgenError as error:
            self.outcome.failure = str(error)
        except Exception as error:
            self.outcome.failure = f"{type(error).__name__}: {error}" + (f"\nwith {self._case}" if self._case else "")
        return self.outcome

    def _note(self, text: str) -> None:
        if text not in self.outcome.notes:
            self.outcome.notes.append(text)

    def _position(self, case: Case) -> int:
        return self.op.combinations.index(case.combination)

    def _start(self, case: Case) -> None:
        self._case = str(case)
        self.announce(self._case)

    def _expect(self, problem: str | None, against: str) -> None:
        self.outcome.comparisons += 1
        if problem:
            raise _Mismatch(f"{against}: {problem}")

    def _conclude(self) -> None:
        """Each type combination has a kernel of its own, so each must have been tested."""
        for position, error in self._oracle_errors.items():
            if not self._oracle_answers[position] and not error.startswith("ModuleNotFoundError"):
                dtypes = _dtypes(self.op.combinations[position])
                raise _Mismatch(f"the oracle failed on every call in {dtypes}, last with {error}")
        if self._oracle_errors:
            *_, error = self._oracle_errors.values()
            where = " on calls where it raised, such as" if self._oracle_answers else ":"
            self._note(f"skipped the oracle{where} {error}")
        elif self.oracle and not self._oracle_answers:
            self._note("skipped the oracle, since the kernel answered no call with random data")
        if not self.oracle:
            self._note(
                "no independent oracle"
                + ("" if self.op.examples else " and no example")
                + "; name one under `reference`"
            )
        if self._kernel_error:
            self._note(
                f"refused some random data, which `range` or a `_inputs` function would avoid: {self._kernel_error}"
            )
        for position, combination in enumerate(self.op.combinations):
            if combination not in self._combinations:
                self._note(f"skipped {_dtypes(combination)}, which torch lacks")
            elif not self._kernel_answers[position]:
                raise _Mismatch(f"no call succeeded in {_dtypes(combination)}, so nothing was tested; add an example")

    def _examples(self) -> None:
        for example in self.op.examples:
            cases = [case for each in self._combinations if (case := example_case(self.op, example, each))]
            if not cases:
                self._note(f"skipped the example at {example.span}, which no type combination can hold")
            for case in cases:
                self._start(case)
                if self.op.parts and self.op.parts.name not in example.outputs:
                    case = self.subject.completed(case)
                got = self.subject.run(case)
                written = [example.outputs.get(tensor.name) for tensor in self.op.outputs]
                arrays = [array for each in written for array in (each if isinstance(each, tuple) else [each])]
                wanted = [_expected(array, result) for array, result in itertools.zip_longest(arrays, got)]
                self._expect(
                    Judge(self.subject, case).difference(got, wanted, is_example=True),
                    f"against the example at {example.span}",
                )
                self._answered(case, got)

    def _generated(self, combination: Combination) -> None:
        cases = Cases(self.subject, combination, self.oracle, self.seed)
        ordinary = list(cases.ordinary())
        if not ordinary:
            self._note(f"skipped random data, for want of sizes that the spec accepts: {cases.refusal}")
        for number, case in enumerate(ordinary):
            is_special = not all(array is not None and array.size and array.ndim for array in case.inputs) or bool(
                case.omitted_outputs
            )
            self._check(case, self.oracle, other_forms=is_special or number % _OTHER_FORMS_EVERY == 0)
        for number, case in enumerate(cases.with_other_numbers()):
            self._check(case, self.oracle, other_forms=number % 3 == 0, may_refuse=True)
        if self.op.form == "compute":
            for case in cases.non_finite():
                # An oracle's formula may differ from the spec's in just these values.
                self._check(case, None, other_forms=True)
        for case in cases.large():
            if (got := self._check(case, None, other_forms=False)) is not None:
                self._threads(case, got)
        if valid := self._fullest.get(self.op.combinations.index(combination)):
            self._refusals(valid)

    def _threads(self, case: Case, got: list[Any]) -> None:
        shared = self.subject.run(case, threads=2)
        problem = Judge(self.subject, case).difference(shared, got)
        is_same = all(one.tobytes() == other.tobytes() for one, other in zip(shared, got, strict=True))
        # Math is cut into tasks by its sizes alone. On a GPU, a scatter adds in any order.
        if not problem and self.op.form == "compute" and self.subject.is_on_cpu and not is_same:
            problem = "the results differ in their last bits"
        self._expect(
            problem, "on two threads, against one" if self.subject.is_on_cpu else "a second run, against the first"
        )

    def _answered(self, case: Case, got: list[Any]) -> None:
        position = self._position(case)
        self._kernel_answers[position] += 1
        self._fullest[position] = max(self._fullest.get(position, case), case, key=_axes_to_get_wrong)
        ranks = [None if each is None else (each.ndim, each.size > 0) for each in case.inputs]
        kind = repr((position, ranks, case.attributes, sorted(case.omitted_outputs)))
        if self.with_other_forms and self.subject.is_on_cpu and kind not in self._inferred_kinds:
            self._inferred_kinds.add(kind)
            for source, problem in inference_problems(self.subject, case, got):
                self._expect(problem, f"shape inference in {source}")

    def _check(
        self, case: Case, oracle: Oracle | None, other_forms: bool, may_refuse: bool = False
    ) -> list[Any] | None:
        """Returns the kernel's outputs, or None if it rightly refused. A body `may_refuse` a guessed attribute."""
        self._start(case)
        subject, judge = self.subject, Judge(self.subject, case)
        got, refusal = _attempt(lambda: subject.run(case))
        if self.op.form == "cpp" and _FAULTY_BODY.search(refusal):
            raise _Mismatch(refusal)
        # The op puts its name to whatever it refuses. Anything else, such as a model that does not load, is a fault.
        if got is None and f"{self.op.name}: " not in refusal:
            raise _Mismatch(refusal)
        if self.op.form == "compute":
            wanted, form_refusal = _attempt(lambda: subject.numpy_form(case))
            if (got is None) != (wanted is None):
                raise _Mismatch(
                    f"only the {'kernel' if refusal else 'NumPy form'} refuses the call: {refusal or form_refusal}"
                )
            if got is not None and wanted is not None:
                self._expect(judge.difference(got, wanted), "against the NumPy form")
        if oracle:
            wanted, error = _attempt(lambda: oracle(case))
            if wanted is not None and got is None and self.op.form == "cpp" and not may_refuse:
                raise _Mismatch(f"the kernel refuses a call that the oracle answers: {refusal}")
            if wanted is not None and got is not None:
                self._oracle_answers[self._position(case)] += 1
                self._expect(judge.difference(got, wanted), "against the oracle")
            if error and got is not None:
                self._oracle_errors[self._position(case)] = f"{error}, {oracle.last_place}with {case}"
        if got is None:
            # An empty axis is a rightful cause, and says nothing about the data.
            if not may_refuse and all(each is None or each.size for each in case.inputs):
                self._kernel_error = refusal
            return None
        self._answered(case, got)
        if other_forms and self.with_other_forms:
            self._other_forms(case, got, judge)
        elif not subject.is_on_cpu and self._fits_torch(case):
            # Only there does each output end where its memory does.
            self._torch_op(case, got, judge)
        return got

    def _fits_torch(self, case: Case) -> bool:
        has_dtypes = all(dtype.name not in NOT_IN_TORCH for dtype in case.combination.values())
        return bool(self.subject.torch_device) and self.op.has_torch_form and has_dtypes and not case.omitted_outputs

    def _torch_op(self, case: Case, got: list[Any], judge: Judge) -> None:
        problem = judge.difference(self.subject.torch_form(case, as_math=False), got)
        self._expect(problem, "the torch op, against ONNX Runtime")

    def _other_forms(self, case: Case, got: list[Any], judge: Judge) -> None:
        subject = self.subject
        if importlib.util.find_spec("torch") is None:
            self._note("skipped torch, which is not installed")
        elif self._fits_torch(case):
            self._torch_op(case, got, judge)
            if self.op.form == "compute" and subject.is_on_cpu:
                self._expect(
                    judge.difference(subject.torch_form(case, as_math=True), got),
                    "the math in torch, against the kernel",
                )
            if self._wants_gradient_check(case):
                for problem in GradientCheck(subject, case, got, self.seed).problems():
                    self._expect(problem, "the gradient, against finite differences")
        if self.op.form == "compute" and subject.is_on_cpu:
            try:
                portable = subject.run(case, portable=True)
            except RuntimeGap as gap:
                self._note(f"skipped the portable form in {_dtypes(case.combination)}: {gap}")
            except Exception as error:
                raise _Mismatch(f"the portable form fails: {error}") from None
            else:
                self._expect(judge.difference(portable, got), "the portable form, against the kernel")

    def _wants_gradient_check(self, case: Case) -> bool:
        """Each element that is tried takes two more calls, so only small calls are."""
        arrays = [each for each in case.inputs if each is not None]
        is_finite = all(np.isfinite(each.astype(np.float64)).all() for each in arrays)
        # The rounding of a float8 gradient would hide any fault.
        is_finite &= all(each.dtype_in(case.combination).name not in FLOAT8 for each in self.op.tensors)
        return is_finite and sum(each.size for each in arrays) <= _MOST_ELEMENTS_FOR_GRADIENTS

    def _refusals(self, valid: Case) -> None:
        for case in misshapen(self.subject, valid):
            self._start(case)
            _, error = _attempt(functools.partial(self.subject.run, case))
            self._expect(
                None if f"{self.op.name}: " in error else error or "it was accepted", "a feed of the wrong shape"
            )
        self._start(valid)
        if self.op.parts and self.op.parts.count:
            _, error = _attempt(functools.partial(self.subject.run_model, miscounted(self.subject, valid), valid))
            self._expect(None if "tensors, but has" in error else error or "it was accepted", "one output too many")
        for name, value, model in misattributed(self.subject, valid):
            _, error = _attempt(functools.partial(self.subject.session, model))
            self._expect(None if f"'{name}'" in error else error or "it was accepted", f"a node with {name}={value!r}")


def _dtypes(combination: Combination) -> str:
    return ", ".join(each.name for each in combination.values()) or "its dtypes"


def _axes_to_get_wrong(case: Case) -> int:
    return sum(each.ndim + 1 for each in case.inputs if each is not None and each.size)


def _expected(written: Array | None, result: Any) -> Any:
    if written is None:
        return None
    # `[]` cannot show the sizes that follow its 0.
    shape = result.shape if not written.values and not result.size else written.shape
    return np.array(written.values, object if result.dtype == object else None).reshape(shape)


def _attempt(call: Callable[[], Result]) -> tuple[Result | None, str]:
    """The result, or None and the error."""
    try:
        return call(), ""
    except OpgenError:
        raise
    except Exception as error:
        return None, f"{type(error).__name__}: {str(error).rpartition('Status Message: ')[2].strip()}".removesuffix(
            ": "
        )
