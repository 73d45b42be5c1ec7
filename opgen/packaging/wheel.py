"""Lays out a wheel. The same package and library always give the same bytes."""

from __future__ import annotations

import base64
import hashlib
import io
import re
import stat
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

from opgen.analysis import analyse
from opgen.emit.python.package import python_files
from opgen.emit.rendering import render
from opgen.errors import Fault
from opgen.packaging.notices import notices
from opgen.packaging.platform_needs import Needs, read_needs
from opgen.toolchain.cache import cached_package
from opgen.workspace import locked, replace_file

_EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)


def build_wheel(specs: Path, folder: Path) -> tuple[Path, Needs]:
    analysed = analyse(specs)
    analysed.print_warnings()
    name = analysed.project.name
    if name.endswith("_"):
        raise Fault(f"a wheel's name cannot end with `_`, as `{name}` does", help="change `name` in opgen.yaml")
    if folder.exists() and not folder.is_dir():
        raise Fault(f"{folder} is a file, so the wheel cannot go there", help="give -o a folder")
    if kernelless := [op.name for op in analysed.project.ops if op.form == "external"]:
        print(f"note: the wheel has no kernel for {', '.join(kernelless)}, marked `external`", file=sys.stderr)
    (library,) = cached_package(specs, prints_warnings=False).folder.glob("lib*.so")
    needs, licences = read_needs(library), notices()

    # Installers expect both in normal form: no leading zeros, one case, single underscores.
    version = re.sub(r"(?<![0-9])0+(?=[0-9])", "", analysed.project.package_version)
    stem = f"{re.sub('_+', '_', name).lower()}-{version}"
    info, tag = f"{stem}.dist-info", f"py3-none-{needs.platform_tag}"
    files = {path.removeprefix("python/"): text.encode() for path, text in sorted(python_files(analysed).items())}
    files[f"{name}/lib{name}.so"] = library.read_bytes()
    files |= {f"{info}/licenses/{file}": content for file, content in licences.items()}
    metadata = render("wheel/METADATA", project=analysed.project, version=version, needs=needs, licences=licences)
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
            entry.external_attr = (stat.S_IFREG | (0o755 if path.endswith(".so") else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
