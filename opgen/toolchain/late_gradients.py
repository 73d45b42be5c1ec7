"""Builds a loaded op's gradient when it is first needed, so that whoever only deploys never waits for it."""

from __future__ import annotations

import dataclasses
import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from opgen.analysis import Library
from opgen.emit.tree import native_files
from opgen.errors import Span
from opgen.lang.labels import Labels
from opgen.lang.program import Program, Typing
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.model import op as op_model
from opgen.runtime.python.model import tensors
from opgen.spec.model import Op, Project, Tensor
from opgen.toolchain.cache import cached_library
from opgen.toolchain.cmake import BACKWARD
from opgen.toolchain.cuda import ONLY_CUDA

_NAME = "gradients"


def gradient_library(module: ModuleType, op: Any, signature: int, cuda_options: Mapping[str, str]) -> str:
    """From the package's own math, since its specs may have changed or gone. For CUDA alone, given its options."""
    definition = Path(module._PACKAGE.folder, "_ops", f"{op.snake_name}_op.py").read_bytes()
    options = dict.fromkeys(["OPGEN_LOWEST_ISA", "OPGEN_HIGHEST_ISA"], module.isa())
    if cuda_options:
        options = {**cuda_options, **ONLY_CUDA}
    options |= BACKWARD | {"OPGEN_ONLY_BACKWARD": "ON"}

    def sources() -> dict[str, str]:
        empty = Library(Project(_NAME, "", (), "0"), ())
        return native_files(empty, [_program(module, op, signature)], bool(cuda_options))

    return str(cached_library(_NAME, [definition, str(signature)], options, sources))


def _program(module: ModuleType, theirs: Any, signature: int) -> Program:
    float_type, build = theirs.math[signature]
    fields = {field.name: getattr(theirs, field.name) for field in dataclasses.fields(op_model.Op)} | {"math": ()}
    # Operands first, so that a deep graph does not recurse.
    fields, _, results = _Adopting(pickle.dumps([fields, walk(build()), build()]), module.__name__).load()
    span = Span("", 0, 0)
    for side in ("inputs", "outputs"):
        declared = dataclasses.fields(tensors.Tensor)
        fields[side] = tuple(
            Tensor(**{field.name: getattr(each, field.name) for field in declared}, span=span) for each in fields[side]
        )
    op = Op(**fields, body=None, headers=(), examples=(), reference=None, path="", span=span)
    outputs = {tensor.name: value for tensor, value in zip(op.outputs, results, strict=True)}
    return Program(op, (Typing((op.combinations[signature],), outputs, Labels(), (float_type,)),))


class _Adopting(pickle.Unpickler):
    """A package has its own copy of the model's classes. This makes opgen's of them."""

    def __init__(self, data: bytes, package: str) -> None:
        super().__init__(io.BytesIO(data))
        self._prefix = f"{package}._runtime."

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module.replace(self._prefix, "opgen.runtime.python."), name)
