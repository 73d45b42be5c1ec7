"""The variables of a host function, of which each kernel takes those that it uses as its parameters."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from opgen.emit.cpp import spelling
from opgen.emit.cpp.frame import Frame
from opgen.lang.labels import Labels
from opgen.loops.naming import name_for
from opgen.runtime.python.math.nodes import Scalar
from opgen.spec.model import Op

# What generated CUDA uses without qualification, beyond what the CPU's kernels do.
_RUNTIME_NAMES = frozenset(
    """Accumulator Device DeviceList Digits Faults Grid Int KeptRow Lanes Lies Locator Prefix Team Work checked_item
    cuda device faults grid kLanes kWide minus parts_of plus team tile times""".split()
)
_OF_CUDA_OR_A_KERNEL = re.compile(r"(cuda[A-Z]|kernel_run)(\w*[^_])?")
_SCALAR_TYPES = {"float": "F", "int": "int64_t", "bool": "bool"}


def is_reserved(name: str) -> bool:
    return name in _RUNTIME_NAMES or bool(_OF_CUDA_OR_A_KERNEL.fullmatch(name)) or spelling.is_reserved(name)


class HostFrame(Frame):
    def __init__(self, op: Op) -> None:
        super().__init__(op, is_reserved)
        self._parameters: dict[str, str] | None = None

    @contextlib.contextmanager
    def recording(self, parameters: dict[str, str] | None) -> Iterator[None]:
        """Meanwhile, each variable that is used goes into `parameters`, with its type in a kernel."""
        before, self._parameters = self._parameters, parameters
        yield
        self._parameters = before

    def _declare(self, key: str, cpp_type: str, value: str) -> str:
        name = super()._declare(key, cpp_type, value)
        if self._parameters is not None:
            is_size = key in self.op.sizes or key.endswith(("...outer", "...inner", "...size"))
            in_kernel = cpp_type.replace("* const", "* __restrict__").replace("constexpr", "const")
            self._parameters[name] = "const Int" if is_size else in_kernel
        return name

    def formula(self, value: Scalar, labels: Labels) -> str:
        """The host works it out, since that can fail."""
        with self.recording(None):
            code = spelling.formula(value.formula, self.scalar)
        wanted = f"{'is' if value.kind == 'bool' else 'from'}_{name_for(value, labels)}"
        return self._derived(f"={code}", wanted, f"const {_SCALAR_TYPES[value.kind]}", code)

    def device_list(self, attribute: str) -> str:
        with self.recording(None):
            own = self.scalar(attribute)
        found = self.op.attribute(attribute)
        element = "float" if found and found.type == "floats" else "int64_t"
        return self._derived(
            f"{attribute} copy", f"{attribute}_copy", f"const DeviceList<{element}>", f"device.upload({own})"
        )

    def locate(self, tensor: str, index: str) -> str:
        value = f"device.locator(*{self._broadcast()}, {self._position(tensor)[1]})"
        return f"{self._derived(f'{tensor} locator', f'locate_{tensor}', 'const Locator', value)}(Int({index}))"

    def faults(self) -> str:
        self._names.setdefault("the faults", "faults")
        return self._declare("the faults", "const Faults", "device.faults()")
