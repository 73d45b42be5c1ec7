"""The independent NumPy function that a spec names under `reference`."""

from __future__ import annotations

import functools
import inspect
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from opgen.errors import Fault, suggest
from opgen.runtime.python.model.dtypes import numpy_dtype
from opgen.spec.names import code_name
from opgen.verify.subject import CARRIERS, Case, Subject


@functools.cache
def _run_file(file: Path) -> dict[str, Any]:
    # So that it can import its neighbours, and leaves no __pycache__ among the specs.
    sys.path.append(str(file.parent))
    sys.dont_write_bytecode = True
    return runpy.run_path(str(file))


class Oracle:
    def __init__(self, subject: Subject) -> None:
        self.subject, reference = subject, subject.op.reference
        assert reference
        if not reference.file.is_file():
            raise Fault(f"cannot find {reference.file}", reference.span, "the path is relative to the spec")
        try:
            names = _run_file(reference.file)
        except Exception as error:
            raise Fault(f"{reference.file} fails to load: {error!r}", reference.span) from None
        if not callable(function := names.get(reference.function)):
            functions = [name for name, value in names.items() if inspect.isfunction(value)]
            raise Fault(
                f"{reference.file} has no function `{reference.function}`",
                reference.span,
                suggest(reference.function, functions),
            )
        self._function, self._make_inputs = function, names.get(f"{reference.function}_inputs")
        self._span, self._file = reference.span, reference.file
        self.last_place = ""
        """Where in its file the oracle last raised, as the start of a phrase."""

    def inputs(self, rng: np.random.Generator, sizes: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
        """The data that the file supplies, by input. Its function is given only the sizes that it takes."""
        if self._make_inputs is None:
            return {}
        parameters = inspect.signature(self._make_inputs).parameters
        takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
        offered = {
            code_name(name): value for name, value in sizes.items() if takes_all or code_name(name) in parameters
        }
        offered |= {code_name(name): value for name, value in attributes.items() if code_name(name) in parameters}
        made = self._make_inputs(rng, **offered)
        names = [tensor.name for tensor in self.subject.op.inputs]
        if isinstance(made, dict):
            return {name: made[key] for name in names for key in (name, code_name(name)) if key in made}
        return dict(zip(names, [made] if isinstance(made, np.ndarray) else made, strict=False))

    def __call__(self, case: Case) -> list[Any]:
        subject, op = self.subject, self.subject.op
        rule = subject.rule([None if each is None else each.shape for each in case.inputs], case.attributes)
        inputs = []
        for position, array in enumerate(case.inputs):
            tensor = subject.op.input_at(position)
            dtype = tensor.dtype_in(case.combination)
            if array is None and tensor.default is not None:
                array = np.full(
                    rule.shape_of(tensor) or (),
                    tensor.default,
                    numpy_dtype("float64" if dtype.kind == "float" else dtype.name),
                )
            inputs.append(
                array
                if array is None
                else array.astype(np.float64 if dtype.kind == "float" else CARRIERS.get(dtype.name, array.dtype))
            )
        parameters = inspect.signature(self._function).parameters
        keywords = {code_name(name): value for name, value in subject.attribute_values(case.attributes).items()}
        keywords |= {name: numpy_dtype(dtype.name) for name, dtype in case.combination.items() if name in parameters}
        keywords |= {each.parameter: numpy_dtype(case.combination[name].name) for name, each in op.choosers.items()}
        if op.parts and op.parts.parameter in parameters:
            keywords[op.parts.parameter] = case.parts
        try:
            with np.errstate(all="ignore"):
                results = self._function(*inputs, **keywords)
        except Exception as error:
            frames = [each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename) == self._file]
            self.last_place = f"at {self._file}:{frames[-1].lineno} " if frames else ""
            raise
        if is_named := isinstance(results, dict):
            results = tuple(results[tensor.name] for tensor in op.outputs)
        if len(op.outputs) == 1 and ((op.parts and not is_named) or not isinstance(results, tuple)):
            results = (results,)
        if not isinstance(results, list | tuple) or len(results) != len(op.outputs):
            raise Fault(f"the oracle must return {len(op.outputs)} arrays, one for each output", self._span)
        pairs = (pair for pair in zip(op.outputs, results, strict=True) if pair[0].name not in case.omitted_outputs)
        return [np.asarray(each) for tensor, result in pairs for each in (result if tensor.variadic else [result])]
