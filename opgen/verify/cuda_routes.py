"""How `opgen test --cuda` can reach the CUDA kernels on this machine."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import os
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

import onnxruntime

from opgen.toolchain.cuda import CUDA, EMULATED
from opgen.toolchain.programs import compiler

PROVIDER = "CUDAExecutionProvider"


class Route(NamedTuple):
    is_emulated: bool
    has_provider: bool
    """ONNX Runtime can run them. Otherwise every call goes through torch."""
    torch_device: str
    """Empty if torch cannot run them."""
    sanitizer: tuple[str, ...] = ()
    """The libraries that a process must load first."""

    @property
    def options(self) -> dict[str, str]:
        """CMake's."""
        if not self.is_emulated:
            return CUDA
        return EMULATED | ({"OPGEN_SANITIZE": "ON"} if self.sanitizer else {})

    def __str__(self) -> str:
        if self.is_emulated:
            checks = "with sanitizers" if self.sanitizer else "without sanitizers, which this compiler lacks"
            return f"on the emulator, {checks}, since neither torch nor ONNX Runtime has a GPU here"
        ways = [name for name, has in [("ONNX Runtime", self.has_provider), ("torch", self.torch_device)] if has]
        return f"on the GPU, through {' and '.join(ways)}"

    @contextlib.contextmanager
    def for_children(self) -> Iterator[None]:
        """Processes that start meanwhile get the environment that this route needs."""
        before = dict(os.environ)
        # So that a fault fails the call that caused it.
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        if self.sanitizer:
            os.environ["LD_PRELOAD"] = " ".join(self.sanitizer)
            os.environ["ASAN_OPTIONS"] = "detect_leaks=0:allocator_may_return_null=1:alloc_dealloc_mismatch=0"
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def find_route() -> Route:
    if _has_gpu():
        route = Route(False, PROVIDER in onnxruntime.get_available_providers(), "cuda" * _torch_has_gpu())
        if route.has_provider or route.torch_device:
            return route
    return emulated_route()


def emulated_route() -> Route:
    return Route(True, True, "cpu" if importlib.util.find_spec("torch") else "", _sanitizer())


def _has_gpu() -> bool:
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return False
    return not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count)) and count.value > 0


def _torch_has_gpu() -> bool:
    if not importlib.util.find_spec("torch"):
        return False
    import torch

    return torch.cuda.is_available()


def _sanitizer() -> tuple[str, ...]:
    """GCC's, with the C++ library, whose `throw` it must see from the start."""

    def asked(flag: str) -> str:
        return subprocess.run([*compiler(), flag], capture_output=True, text=True, check=False).stdout.strip()

    paths = tuple(asked(f"-print-file-name={name}") for name in ("libasan.so", "libstdc++.so"))
    return paths if "clang" not in asked("--version") and all(map(os.path.isabs, paths)) else ()
