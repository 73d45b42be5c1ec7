"""What a compiled library needs of the machine that loads it."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import lief

from opgen.errors import Fault
from opgen.platforms import HOST, Platform

# What any C++ program takes from each system.
_OF_LINUX = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|atomic)|ld-linux[\w-]*|libc\.musl[\w-]*)\.so[.\d]*")
_OF_WINDOWS = re.compile(r"(kernel32|ntdll|msvcrt|ucrtbase|api-ms-win-[\w-]+)\.dll", re.IGNORECASE)
_OF_MACOS = re.compile(r"/usr/lib/.*|/System/.*")


@dataclass(frozen=True)
class Needs:
    platform_tag: str
    text: str

    def __str__(self) -> str:
        return self.text


def read_needs(library: Path, platform: Platform | None = None) -> Needs:
    """`platform` is the one that zig was told to build for. Without it, the library is this machine's."""
    lief.logging.disable()
    binary, processor = lief.parse(library.read_bytes()), (platform or HOST).processor
    if isinstance(binary, lief.ELF.Binary):
        return _on_linux(binary, library, platform)
    if isinstance(binary, lief.PE.Binary):
        others = _beyond(_OF_WINDOWS, binary.libraries)
        return Needs(f"win_{processor.lower()}", f"Windows 10 or later on {processor}{_with(others)}")
    if isinstance(binary, lief.MachO.Binary) and binary.build_version:
        needed = (each.name for each in binary.libraries if each.command != lief.MachO.LoadCommand.TYPE.ID_DYLIB)
        others, (major, minor, *_) = _beyond(_OF_MACOS, needed), binary.build_version.minos
        # From macOS 11, a tag can name only a major release.
        tag = f"macosx_{major}_{minor}" if major < 11 else f"macosx_{major + bool(minor)}_0"
        return Needs(f"{tag}_{processor}", f"macOS {major}.{minor} or later on {processor}{_with(others)}")
    raise Fault(f"{library} is not a library for Linux, Windows or macOS")


def _beyond(system: re.Pattern[str], names: Iterable[object]) -> tuple[str, ...]:
    return tuple(name for name in map(str, names) if not system.fullmatch(name))


def _with(others: tuple[str, ...]) -> str:
    return f", with {', '.join(others)}, which the wheel does not hold" if others else ", with no other library"


def _on_linux(binary: lief.ELF.Binary, library: Path, platform: Platform | None) -> Needs:
    processor, others = (platform or HOST).processor, _beyond(_OF_LINUX, binary.libraries)
    if platform:
        tag, unpromised = f"linux_{processor}" if others else platform.wheel_tag, list(others)
    else:
        tag, external = _audit(library)
        unpromised = [name for name in others if name in external]
    versions = [
        str(each.name) for listed in binary.symbols_version_requirement for each in listed.get_auxiliary_symbols()
    ]
    parts = [f"glibc {glibc} or later"] if (glibc := _newest(versions, "GLIBC")) else []
    if newest := [f"{family}_{found}" for family in ("GLIBCXX", "CXXABI") if (found := _newest(versions, family))]:
        parts.append(f"a libstdc++ that has {' and '.join(newest)}")
    text = f"Linux on {processor}, with {', '.join([*parts, *others]) or 'no other library'}"
    tagged = re.match(r"manylinux_(\d+)_(\d+)", tag)
    if unpromised:
        text += f". The wheel does not hold {', '.join(unpromised)}; `auditwheel repair` copies it in"
    elif tagged and f"{tagged[1]}.{tagged[2]}" != glibc:
        text += f". pip asks for glibc {tagged[1]}.{tagged[2]} or later, the first tag that promises all of that"
    return Needs(tag, text)


def _newest(versions: list[str], family: str) -> str | None:
    numbers = (found[1] for each in versions if (found := re.fullmatch(rf"{family}_([\d.]+)", each)))
    return max(numbers, key=lambda number: [int(part) for part in number.split(".")], default=None)


def _audit(library: Path) -> tuple[str, list[str]]:
    """auditwheel's tag for a wheel that holds only the library, and the libraries that no manylinux tag promises."""
    with tempfile.TemporaryDirectory() as folder:
        wheel = Path(folder, f"probe-0-py3-none-linux_{HOST.processor}.whl")
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(path := f"probe/{library.name}", library.read_bytes())
            archive.writestr("probe-0.dist-info/RECORD", f"{path},,\n")
        # The library chooses its instruction set when it loads.
        command = [sys.executable, "-m", "auditwheel", "show", "--json", "--disable-isa-ext-check", str(wheel)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise Fault(f"auditwheel cannot tell the wheel's platform tag:\n{(result.stdout + result.stderr).strip()}")
    verdict = json.loads(result.stdout)
    return verdict["overall_tag"], list(verdict["external_libs"])
