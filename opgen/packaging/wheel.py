"""Lays out a wheel. The same package and library always give the same bytes."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import stat
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from opgen import platforms
from opgen.analysis import Library, analyse
from opgen.emit.python.package import python_files
from opgen.emit.rendering import render
from opgen.errors import Fault
from opgen.packaging.notices import notices
from opgen.packaging.platform_needs import Needs, read_needs
from opgen.platforms import LIBRARY_SUFFIXES
from opgen.toolchain.cache import cached_package
from opgen.toolchain.cmake import BACKWARD
from opgen.toolchain.cuda import CUDA, has_cuda
from opgen.toolchain.programs import own_compiler
from opgen.workspace import locked, replace_file

_CLASSIFIERS = {"Linux": "POSIX :: Linux", "Windows": "Microsoft :: Windows", "Darwin": "MacOS"}
_UNIX = 3
_EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)


def build_wheels(
    specs: Path, folder: Path, with_backward: bool, platform_names: Sequence[str], with_cuda: bool = False
) -> Iterator[tuple[Path, Needs]]:
    """One for each named platform, or with no names, one for this machine."""
    analysed = analyse(specs)
    analysed.print_warnings()
    name = analysed.project.name
    if name.endswith("_"):
        raise Fault(f"a wheel's name cannot end with `_`, as `{name}` does", help="change `name` in opgen.yaml")
    if folder.exists() and not folder.is_dir():
        raise Fault(f"{folder} is a file, so the wheel cannot go there", help="give -o a folder")
    if kernelless := [op.name for op in analysed.project.ops if op.form == "external"]:
        print(f"note: the wheel has no kernel for {', '.join(kernelless)}, marked `external`", file=sys.stderr)
    for platform_name in dict.fromkeys(platform_names) or [None]:
        options = (BACKWARD if with_backward else {}) | ({platforms.OPTION: platform_name} if platform_name else {})
        yield _build_wheel(analysed, specs, folder, options | (CUDA if with_cuda else {}))


def _build_wheel(analysed: Library, specs: Path, folder: Path, options: Mapping[str, str]) -> tuple[Path, Needs]:
    name, platform = analysed.project.name, platforms.built_for(options)
    package = cached_package(specs, options=options, prints_warnings=False).folder
    library, is_named = package / platform.library(package.name), platforms.OPTION in options
    needs = read_needs(library, platform if is_named else None)
    licences = notices(platform if is_named or not own_compiler() else None, has_cuda(options))

    # Installers expect both in normal form: no leading zeros, one case, single underscores.
    version = re.sub(r"(?<![0-9])0+(?=[0-9])", "", analysed.project.package_version)
    stem = f"{re.sub('_+', '_', name).lower()}-{version}"
    info, tag = f"{stem}.dist-info", f"py3-none-{needs.platform_tag}"
    files = {path.removeprefix("python/"): text.encode() for path, text in sorted(python_files(analysed).items())}
    files[f"{name}/{platform.library(name)}"] = library.read_bytes()
    files |= {f"{info}/licenses/{file}": content for file, content in licences.items()}
    system = _CLASSIFIERS.get(platform.system, "POSIX")
    metadata = render(
        "wheel/METADATA", project=analysed.project, version=version, needs=needs, licences=licences, system=system
    )
    files[f"{info}/METADATA"] = metadata.encode()
    files[f"{info}/WHEEL"] = render("wheel/WHEEL", tag=tag).encode()
    files[f"{info}/RECORD"] = f"{''.join(_record(*entry) for entry in files.items())}{info}/RECORD,,\n".encode()

    wheel = folder / f"{stem}-{tag}.whl"
    with locked(folder):
        replace_file(wheel, _archive(files))
    return wheel, needs


def _record(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{path},sha256={digest},{len(content)}\n"


def _archive(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path, _EARLIEST_ZIP_TIME)
            entry.create_system = _UNIX
            entry.external_attr = (stat.S_IFREG | (0o755 if path.endswith(LIBRARY_SUFFIXES) else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
