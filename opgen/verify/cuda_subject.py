"""An op under test, whose calls go to its CUDA kernels."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from opgen.runtime.python.model.dtypes import NOT_IN_TORCH
from opgen.spec.model import Combination, Op
from opgen.verify.cuda_routes import PROVIDER, Route
from opgen.verify.subject import Case, Subject, session_options


class CudaSubject(Subject):
    is_on_cpu = False

    def __init__(self, op: Op, package: ModuleType, route: Route) -> None:
        super().__init__(op, package)
        self._route, self.torch_device = route, route.torch_device

    def can_run(self, combination: Combination) -> bool:
        dtypes = (tensor.dtype_in(combination).name for tensor in self.op.tensors)
        return self._route.has_provider or (self.op.has_torch_form and all(each not in NOT_IN_TORCH for each in dtypes))

    def _own_session(self, model: bytes, threads: int) -> Any:
        options = session_options(threads)
        if self._route.is_emulated:
            # Each tensor then has memory of its own, whose ends a sanitizer watches.
            options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        is_on_gpu = self._route.has_provider and not self._route.is_emulated
        session = self.package.session(model, options, [PROVIDER, "CPUExecutionProvider"] if is_on_gpu else None)
        if is_on_gpu and PROVIDER not in session.get_providers():
            raise RuntimeError("ONNX Runtime could not start its CUDA provider")
        session.disable_fallback()
        return session

    def run(self, case: Case, threads: int = 1, portable: bool = False) -> list[Any]:
        if self._route.has_provider or portable:
            return super().run(case, threads, portable)
        return self.torch_form(case, as_math=False)

    def has_gradient(self, position: int) -> bool:
        backward = self.package._ops.PACKAGE.backward_of(self.op)
        is_here = not backward or self.package._library.cuda_provider(self.package._PACKAGE, backward)
        return bool(is_here) and super().has_gradient(position)
