"""What a compiled library needs of the machine that loads it, read from the library itself."""

from __future__ import annotations

import re
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection

Version = tuple[int, ...]

_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64"}
# The oldest that installers know a tag for, on both of those.
_OLDEST_GLIBC = (2, 17)
_UNNUMBERED = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
# A tag also promises the libstdc++ of its time. For glibc 2.N: the newest GLIBCXX_3.4.x and CXXABI_1.3.x that it has.
_LIBSTDCXX_OF = {17: (19, 7), 24: (22, 10), 27: (24, 11), 31: (28, 12), 34: (29, 13), 35: (30, 13), 39: (33, 15)}
# What a manylinux wheel may take from the system.
_SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|atomic)|ld-linux[\w-]*)\.so\.\d+")


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))


@dataclass(frozen=True)
class Needs:
    machine: str
    glibc: Version | None
    """None with another C library."""
    libstdcxx: tuple[str, ...]
    """Its newest symbol versions that the library uses."""
    others: tuple[str, ...]
    """Shared libraries that a machine cannot be expected to have."""

    @property
    def platform_tag(self) -> str:
        minor = next((minor for minor in _LIBSTDCXX_OF if self._is_served_by(*_LIBSTDCXX_OF[minor])), None)
        if self.glibc is None or self.others or minor is None:
            return f"linux_{self.machine}"
        return f"manylinux_2_{max(self.glibc[1], minor)}_{self.machine}"

    def _is_served_by(self, glibcxx: int, cxxabi: int) -> bool:
        newest = {"GLIBCXX": (3, 4, glibcxx), "CXXABI": (1, 3, cxxabi)}
        needed = (name.split("_") for name in self.libstdcxx)
        return all(tuple(map(int, version.split("."))) <= newest[family] for family, version in needed)

    def __str__(self) -> str:
        parts = [f"glibc {_dotted(self.glibc)} or later"] if self.glibc else []
        if self.libstdcxx:
            parts.append(f"a libstdc++ that has {' and '.join(self.libstdcxx)}")
        needs = f"Linux on {self.machine}, with {', '.join([*parts, *self.others]) or 'no other library'}"
        tagged = re.match(r"manylinux_2_(\d+)", self.platform_tag)
        if self.glibc and tagged and int(tagged[1]) > self.glibc[1]:
            return f"{needs}. pip asks for glibc 2.{tagged[1]} or later, as its only sign of such a libstdc++"
        return needs


def read_needs(library: Path) -> Needs:
    with library.open("rb") as file:
        elf = ELFFile(file)
        machine = _MACHINES.get(elf["e_machine"], sysconfig.get_platform().partition("-")[2])
        needed: list[str] = []
        newest: dict[str, Version] = {}
        for section in elf.iter_sections():
            if isinstance(section, DynamicSection):
                needed += [vars(tag)["needed"] for tag in section.iter_tags("DT_NEEDED")]
            elif isinstance(section, GNUVerNeedSection):
                for name in (each.name for _, versions in section.iter_versions() for each in versions):
                    if parts := re.fullmatch(r"([A-Z]+)_([0-9.]+)", _UNNUMBERED.get(name, name)):
                        version = tuple(map(int, parts[2].split(".")))
                        newest[parts[1]] = max(newest.get(parts[1], ()), version)
    return Needs(
        machine,
        max(newest["GLIBC"][:2], _OLDEST_GLIBC) if "GLIBC" in newest else None,
        tuple(f"{family}_{_dotted(newest[family])}" for family in ("GLIBCXX", "CXXABI") if family in newest),
        tuple(name for name in needed if not _SYSTEM_LIBRARY.fullmatch(name)),
    )
