"""Where `opgen check` passes a model, `ops.session` loads it, and a plain session does unless `check` warns."""

import multiprocessing
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from host.trials import subjects
from support import SPECS
from test_check import FAULTY, FIXABLE, SOUND
from wrappers import variants

import opgen
from opgen.models.checker import check
from opgen.models.fixer import fix
from opgen.models.known_ops import KnownOps
from opgen.verify.cases import Cases
from opgen.verify.oracle import Oracle
from opgen.verify.subject import session_options


def _models_of_the_check_tests(known):
    for number, model in enumerate([*SOUND, *FIXABLE, *(row[0] for row in FAULTY.values())]):
        if check(model, known, Path()).problems:
            fix(model, known)
        yield f"model {number}", model, None


def _models_of_the_catalogue(known):
    for subject in subjects(SPECS):
        cases = list(Cases(subject, subject.op.combinations[0], Oracle(subject), 0).ordinary())
        filled = [case for case in cases if all(each is None or each.size for each in case.inputs)]
        with_gaps = [case for case in filled if case.omitted_outputs or any(each is None for each in case.inputs)]
        for case in filled[:1] + with_gaps[:1]:
            yield f"{subject.op.name} with {case}", subject.model(case, with_shapes=True), case.feed


def _plain_error(ops, model):
    options = session_options()
    options.register_custom_ops_library(ops.library_path())
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Exception as error:
        return str(error)
    return None


def _try_all(models):
    """Returns how many variants passed the check, and how many of those it warned of."""
    ops, known, passed, warned = opgen.load(SPECS), KnownOps(SPECS), 0, 0
    for title, original, feed in models(known):
        expected = feed and ops.session(original).run(None, feed)
        for wrapping, model in variants(original).items():
            place, findings = f"{title}: {wrapping}", check(model, known, Path())
            assert not (feed and findings.problems), (place, findings.problems)
            if findings.problems:
                continue
            passed += 1
            try:
                session = ops.session(model, session_options())
            except Exception as error:
                raise AssertionError(f"{place}: {error}") from None
            for found, wanted in zip(session.run(None, feed), expected, strict=True) if feed else ():
                np.testing.assert_array_equal(found, wanted, place, strict=True)
            is_warned = any("plain session" in warning for warning in findings.warnings)
            error = _plain_error(ops, model)
            # One branch of an `If` that declares its type is enough for the runtime, but not for `check`.
            assert is_warned == bool(error) or (is_warned and "If" in (node.op_type for node in original.graph.node)), (
                place,
                error,
            )
            if is_warned:
                warned += 1
                fix(model, known)
                assert not _plain_error(ops, model), place
    return passed, warned


@pytest.mark.parametrize(("models", "least"), [(_models_of_the_check_tests, 100), (_models_of_the_catalogue, 286)])
@pytest.mark.slow
def test_what_passes_loads(ops, models, least):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        passed, warned = pool.apply_async(_try_all, [models]).get(timeout=600)
    assert passed >= least and 0 < warned < passed
