"""The compiler that pip installs: clang, with the C++ library and the system headers of every platform."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from opgen.errors import Fault
from opgen.platforms import HOST, PROGRAM_SUFFIX, Platform
from opgen.toolchain.places import cache_folder
from opgen.toolchain.seals import restore_file

INSTALL = 'pip install "opgen[zig]"'
# zig compiles its C++ library again for each mix of these. With them, CMake's trials need the same one as the build.
_AS_IN_A_RELEASE = ("-O2", "-s", "-fPIC")


def home() -> Path:
    found = importlib.util.find_spec("ziglang")
    if not (found and found.origin):
        raise Fault("building for a named platform needs zig", help=f"run `{INSTALL}`")
    return Path(found.origin).parent


def is_installed() -> bool:
    return importlib.util.find_spec("ziglang") is not None


def command(platform: Platform) -> list[str]:
    return [(home() / f"zig{PROGRAM_SUFFIX}").as_posix(), "c++", "-target", platform.zig_target, *_AS_IN_A_RELEASE]


def definitions(platform: Platform) -> dict[str, str]:
    """CMake's. This machine's own libraries are for another platform, or for a newer glibc."""
    found = dict.fromkeys(["CMAKE_FIND_USE_CMAKE_SYSTEM_PATH", "CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH"], "OFF")
    if platform != HOST:
        found |= {"CMAKE_SYSTEM_NAME": platform.system, "CMAKE_SYSTEM_PROCESSOR": platform.processor}
    # CMake insists on these, though the build runs neither.
    return found | dict.fromkeys(["CMAKE_INSTALL_NAME_TOOL", "CMAKE_RC_COMPILER"], command(platform)[0])


@contextlib.contextmanager
def environment(platform: Platform) -> Iterator[dict[str, str]]:
    """The variables for one build. zig would keep a copy of every object for ever; only its own libraries are kept."""
    kept = Path(os.environ.get("ZIG_GLOBAL_CACHE_DIR") or cache_folder() / "zig")
    mark = kept / f"opgen-{importlib.metadata.version('ziglang')}-{platform.zig_target}"
    if not mark.exists():
        print(f"Compiling zig's C++ library for {platform.zig_target}. That takes minutes, once", file=sys.stderr)
    kept.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="opgen-zig-", ignore_cleanup_errors=True) as scratch:
        yield {"ZIG_GLOBAL_CACHE_DIR": str(kept), "ZIG_LOCAL_CACHE_DIR": scratch}
    mark.touch()


def finish(library: Path, platform: Platform) -> None:
    if platform.system == "Darwin":
        from opgen.toolchain.mach_o import without_weak_bindings

        restore_file(library, without_weak_bindings(library.read_bytes()), 0o755)
