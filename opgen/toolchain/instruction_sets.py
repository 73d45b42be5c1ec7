"""Which instruction sets a build compiles kernels for."""

from __future__ import annotations

import os

from opgen.errors import Fault

ISAS = ("baseline", "avx2", "avx512")
CHOICES = ("all", "native")
# NumPy's names for all that each set needs, before its release 2.4 and since.
_NEEDS = {"avx2": ({"AVX2", "FMA3", "F16C"}, {"X86_V3"}), "avx512": ({"AVX512_SKX"}, {"X86_V4"})}


def isa_options(choice: str) -> dict[str, str]:
    """CMake's."""
    if choice not in CHOICES:
        raise Fault(f"`isa` must be `all` or `native`, but is `{choice}`")
    return {} if choice == "all" else dict.fromkeys(["OPGEN_LOWEST_ISA", "OPGEN_HIGHEST_ISA"], native_isa())


def native_isa() -> str:
    """The best that this CPU has and OPGEN_ISA allows."""
    import numpy as np

    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    cap = os.environ.get("OPGEN_ISA") or ISAS[-1]
    if cap not in ISAS:
        raise Fault(f"OPGEN_ISA must be baseline, avx2 or avx512, but is '{cap}'")
    allowed = ISAS[: ISAS.index(cap) + 1]
    return next(isa for isa in reversed(allowed) if any(needs <= found for needs in _NEEDS.get(isa, [set()])))
