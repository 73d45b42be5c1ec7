"""A Windows build of Python under wine, with opgen and what a plain install of it brings there."""

import asyncio
import functools
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import lief
import rattler
from packaging.requirements import Requirement
from support import ROOT

from host.running import work_folder
from opgen.platforms import PLATFORMS
from opgen.toolchain import zig
from opgen.toolchain.headers import HEADER_SETS, include_folder

# As long as the name that it replaces.
_GAPS = "ntgap.dll"
_VERSION = "3.12"
_WINDOWS = {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt", "extra": ""}


def path_of(path):
    return "Z:" + str(Path(path).absolute()).replace("/", "\\")


def variables():
    return {
        "WINEPREFIX": str(work_folder("wine") / "prefix"),
        "WINEDEBUG": "-all",
        # Wine's own runtimes lack functions that NumPy calls, and crash when ONNX Runtime logs an error.
        # The rest would have it look for downloads, wait in a debugger, or start a desktop that holds a pipe open.
        "WINEDLLOVERRIDES": "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b;"
        "mscoree,mshtml,winedbg.exe,explorer.exe=",
        "WINEPATH": path_of(python_folder()),
        "LC_ALL": "C.UTF-8",
    }


def install(*arguments, target):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    command += ["--platform", "win_amd64", "--python-version", _VERSION, "--only-binary=:all:", "--target", target]
    subprocess.run([*command, *arguments], check=True)


@functools.cache
def python_folder():
    folder = work_folder("wine") / "python"
    needed = [each for each in map(Requirement, requires("opgen")) if not each.marker or each.marker.evaluate(_WINDOWS)]
    listing = sorted(f"{each.name}{each.specifier}" for each in needed)
    if not ((stamp := folder / "installed.txt").is_file() and stamp.read_text().split() == listing):
        shutil.rmtree(folder, ignore_errors=True)
        asyncio.run(_install_python(folder))
        # Wine 8 crashes in it, and `platform` does without.
        (folder / "DLLs/_wmi.pyd").unlink()
        install(*listing, target=folder / "Lib/site-packages")
        # Where an install on Windows puts it.
        (folder / "Lib/site-packages/bin/ninja.exe").rename(folder / "Scripts/ninja.exe")
        stamp.write_text("\n".join(listing))
    return folder


async def _install_python(folder):
    records = await rattler.solve(["conda-forge"], [f"python={_VERSION}"], platforms=["win-64", "noarch"])
    await rattler.install(records, folder, platform=rattler.Platform("win-64"), show_progress=False)


def fill_gaps_for_zig():
    """Has the Windows zig call `ntdll_gaps.c` in place of wine's ntdll."""
    source, program = Path(__file__).with_name("ntdll_gaps.c"), python_folder() / "Lib/site-packages/ziglang/zig.exe"
    binary, content = lief.parse(program), bytearray(program.read_bytes())
    names = set()
    for library in (each for each in binary.imports if each.name.lower() in ("ntdll.dll", _GAPS)):
        names |= {entry.name for entry in library.entries}
        start = binary.rva_to_offset(library.name_rva)
        content[start : start + len(_GAPS)] = _GAPS.encode()
    program.write_bytes(content)
    own = set(re.findall(r"own_(\w+)", source.read_text()))
    exports = program.with_name("gaps.def")
    exports.write_text("EXPORTS\n" + "".join(f"{name}={'own_' if name in own else 'ntdll.'}{name}\n" for name in names))
    windows = PLATFORMS["windows-x86_64"]
    with zig.environment(windows) as more:
        driver, _, *flags = zig.command(windows)
        command = [driver, "cc", *flags, "-nostdlib", "-shared", source, exports, "-lntdll"]
        subprocess.run([*command, "-o", program.with_name(_GAPS)], env=os.environ | more, check=True)


def python(*arguments, cwd=None, path=(), env=None, timeout=1800):
    """Runs it with this checkout's opgen, and none of this machine's settings for opgen or a compiler."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("OPGEN_", "CXX", "ZIG_"))}
    own = {
        "PYTHONPATH": ";".join(map(path_of, [*path, ROOT])),
        # Wine 8 lacks a library that rattler needs, so the headers cannot be fetched there.
        **{each.variable: path_of(include_folder(each)) for each in HEADER_SETS},
        "PYTHONIOENCODING": "utf-8",
        "PYTHONPYCACHEPREFIX": path_of(work_folder("wine") / "bytecode"),
    }
    return subprocess.run(
        ["wine", python_folder() / "python.exe", *arguments],
        cwd=cwd,
        env=kept | variables() | own | (env or {}),
        input="",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        check=False,
    )
