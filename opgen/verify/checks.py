"""Everything that `opgen test` checks of one op, under the instruction set of this process."""

from __future__ import annotations

import functools
import importlib.util
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import onnx

from opgen.emit.python.package import has_torch_form
from opgen.errors import OpgenError
from opgen.spec.model import Array, Combination
from opgen.verify.cases import Cases
from opgen.verify.compare import Judge
from opgen.verify.data import example_case
from opgen.verify.oracle import Oracle
from opgen.verify.refusals import misattributed, misshapen
from opgen.verify.subject import Case, Subject

# The other forms are slower to set up, and have no vector tails to get wrong.
_OTHER_FORMS_EVERY = 4
_INFERRED_CASES = 6
# What a debug build says. It is never a rightful refusal.
_STRAY_INDEX = re.compile(r"index \[.*\] is outside '|an index is outside its list")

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
        self._oracle_answers = self._kernel_answers = 0
        self._oracle_error = self._kernel_error = self._case = ""
        self._not_portable: set[int] = set()

    def run(self) -> Outcome:
        try:
            self.oracle = Oracle(self.subject) if self.op.reference else None
            self._examples()
            for combination in self.op.combinations:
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
        self.outcome.notes += [text] * (text not in self.outcome.notes)

    def _start(self, case: Case) -> None:
        self._case = str(case)
        self.announce(self._case)

    def _expect(self, problem: str | None, against: str) -> None:
        self.outcome.comparisons += 1
        if problem:
            raise _Mismatch(f"{against}: {problem}")

    def _conclude(self) -> None:
        if self.oracle and not self._oracle_answers and self._oracle_error:
            if not self._oracle_error.startswith("ModuleNotFoundError"):
                raise _Mismatch(f"the oracle failed on every call, last with {self._oracle_error}")
            self._note(f"skipped the oracle: {self._oracle_error}")
        elif self._oracle_error:
            self._note(f"skipped the oracle on calls where it raised, such as {self._oracle_error}")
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
        if not self._kernel_answers:
            raise _Mismatch("no call succeeded, so nothing was tested; add an example")

    def _examples(self) -> None:
        for example in self.op.examples:
            cases = [case for each in self.op.combinations if (case := example_case(self.op, example, each))]
            if not cases:
                self._note(f"skipped the example at {example.span}, which no type combination can hold")
            for case in cases:
                self._start(case)
                got = self.subject.run(case)
                self._kernel_answers += 1
                pairs = zip(self.op.outputs, got, strict=True)
                wanted = [_expected(example.outputs.get(tensor.name), result) for tensor, result in pairs]
                self._expect(
                    Judge(self.subject, case).difference(got, wanted, is_example=True),
                    f"against the example at {example.span}",
                )

    def _generated(self, combination: Combination) -> None:
        cases = Cases(self.subject, combination, self.oracle, self.seed)
        ordinary = list(cases.ordinary())
        if not ordinary:
            self._note(f"skipped random data, for want of sizes that the spec accepts: {cases.refusal}")
        for number, case in enumerate(ordinary):
            is_special = not all(array is not None and array.size and array.ndim for array in case.inputs) or bool(
                case.omitted_outputs
            )
            got = self._check(case, self.oracle, other_forms=is_special or number % _OTHER_FORMS_EVERY == 0)
            if got is not None and self.with_other_forms and number < _INFERRED_CASES:
                self._inference(case, got)
        for number, case in enumerate(cases.with_other_numbers()):
            self._check(case, self.oracle, other_forms=number % 3 == 0, may_refuse=True)
        for case in cases.non_finite() if self.op.form == "compute" else ():
            # An oracle's formula may differ from the spec's in just these values.
            self._check(case, None, other_forms=True)
        for case in cases.large():
            if (got := self._check(case, None, other_forms=False)) is not None:
                self._expect(
                    Judge(self.subject, case).difference(self.subject.run(case, threads=2), got),
                    "on two threads, against one",
                )
        for case in ordinary[:1]:
            self._refusals(case)

    def _check(
        self, case: Case, oracle: Oracle | None, other_forms: bool, may_refuse: bool = False
    ) -> list[Any] | None:
        """Returns the kernel's outputs, or None if it rightly refused. A body `may_refuse` a guessed attribute."""
        self._start(case)
        subject, judge = self.subject, Judge(self.subject, case)
        got, refusal = _attempt(lambda: subject.run(case))
        if self.op.form == "cpp" and _STRAY_INDEX.search(refusal):
            raise _Mismatch(refusal)
        if self.op.form == "compute":
            wanted, form_refusal = _attempt(lambda: subject.numpy_form(case))
            if (got is None) != (wanted is None):
                raise _Mismatch(
                    f"only the {'kernel' if refusal else 'NumPy form'} refuses the call: {refusal or form_refusal}"
                )
            self._expect(got and wanted and judge.difference(got, wanted) or None, "against the NumPy form")
        if oracle:
            wanted, error = _attempt(lambda: oracle(case))
            if wanted is not None and got is None and self.op.form == "cpp" and not may_refuse:
                raise _Mismatch(f"the kernel refuses a call that the oracle answers: {refusal}")
            if wanted is not None and got is not None:
                self._oracle_answers += 1
                self._expect(judge.difference(got, wanted), "against the oracle")
            if error and got is not None:
                self._oracle_error = f"{error}, {oracle.last_place}with {case}"
        if got is None:
            # An empty axis is a rightful cause, and says nothing about the data.
            if not may_refuse and all(each is None or each.size for each in case.inputs):
                self._kernel_error = refusal
            return None
        self._kernel_answers += 1
        if other_forms and self.with_other_forms:
            self._other_forms(case, got, judge)
        return got

    def _other_forms(self, case: Case, got: list[Any], judge: Judge) -> None:
        subject, combination = self.subject, self.op.combinations.index(case.combination)
        if importlib.util.find_spec("torch") is None:
            self._note("skipped torch, which is not installed")
        elif (
            has_torch_form(self.op)
            and all(dtype.kind != "string" for dtype in case.combination.values())
            and not case.omitted_outputs
        ):
            self._expect(
                judge.difference(subject.torch_form(case, as_math=False), got), "the torch op, against ONNX Runtime"
            )
            if self.op.form == "compute":
                self._expect(
                    judge.difference(subject.torch_form(case, as_math=True), got),
                    "the math in torch, against the kernel",
                )
        if self.op.form == "compute" and combination not in self._not_portable:
            try:
                subject.session(subject.model(case), portable=True)
            except ValueError:
                self._not_portable.add(combination)
                dtypes = ", ".join(each.name for each in case.combination.values()) or "its dtypes"
                self._note(f"skipped the portable form in {dtypes}, which ONNX Runtime cannot run")
            else:
                self._expect(
                    judge.difference(subject.run(case, portable=True), got), "the portable form, against the kernel"
                )

    def _inference(self, case: Case, got: list[Any]) -> None:
        model = self.subject.model(case, with_shapes=True)
        by_runtime = [output.shape or None for output in self.subject.session(model).get_outputs()]
        self.subject.package.register_schemas()
        outputs = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.output
        by_onnx = [
            [dim.dim_value if dim.HasField("dim_value") else None for dim in each.type.tensor_type.shape.dim]
            if each.type.tensor_type.HasField("shape")
            else None
            for each in outputs
        ]
        for source, shapes in (("onnx", by_onnx), ("ONNX Runtime", by_runtime)):
            for tensor, shape, result in zip(self.subject.produced(case), shapes, got, strict=True):
                fits = shape is None or (
                    len(shape) == result.ndim
                    and all(
                        size == real or not isinstance(size, int)
                        for size, real in zip(shape, result.shape, strict=True)
                    )
                )
                self._expect(
                    None if fits else f"`{tensor.name}` is inferred as {shape}, but is {list(result.shape)}",
                    f"shape inference in {source}",
                )

    def _refusals(self, valid: Case) -> None:
        for case in misshapen(self.subject, valid):
            self._start(case)
            error = _attempt(functools.partial(self.subject.run, case))[1]
            self._expect(
                None if f"{self.op.name}: " in error else error or "it was accepted", "a feed of the wrong shape"
            )
        self._start(valid)
        for name, value, model in misattributed(self.subject, valid):
            error = _attempt(functools.partial(self.subject.session, model))[1]
            self._expect(None if f"'{name}'" in error else error or "it was accepted", f"a node with {name}={value!r}")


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
