"""Ops that ship together."""

from __future__ import annotations

from dataclasses import dataclass

from .op import Op

# ONNX Runtime's own domains. Each has one opset.
RUNTIME_DOMAINS = ("com.microsoft", "com.microsoft.nchwc", "com.microsoft.experimental", "org.pytorch.aten")


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    folder: str
    """Of a generated package, or of the specs that it comes from. Not a `Path`, which is slow to import."""
    ops: tuple[Op, ...]

    @property
    def opsets(self) -> dict[str, int]:
        """Each domain, with the opset at which all its ops exist."""
        domains = sorted({op.domain for op in self.ops})
        return {domain: max(op.version for op in self.ops if op.domain == domain) for domain in domains}

    @property
    def shared_domains(self) -> list[str]:
        """ONNX Runtime's own domains to which the library adds kernels. Every model must import them at opset 1.

        Otherwise the runtime assumes opset 1000 of that domain, and cannot find the ops that its optimiser adds.
        """
        return sorted({op.domain for op in self.ops if op.form != "external"}.intersection(RUNTIME_DOMAINS))

    def backward_of(self, op: Op) -> Op | None:
        return next((each for each in self.ops if each.name == op.backward), None)

    def find(self, domain: str, name: str) -> Op | None:
        return next((op for op in self.ops if (op.domain, op.name) == (domain, name)), None)
