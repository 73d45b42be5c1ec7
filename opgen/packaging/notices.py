"""The licence notices of the third-party headers that are compiled into a library."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from opgen.toolchain.headers import HEADER_SETS, ONNX_RUNTIME, XSIMD, HeaderSet, include_folder

# Each set's project, and the holder by which its licence is told from another that lies near the headers.
_OWNERS = {ONNX_RUNTIME: ("onnxruntime", "Microsoft Corporation"), XSIMD: ("xsimd", "Johan Mabille")}
# As release archives, conda packages and Debian lay it out.
_PLACES = ("LICENSE*", "info/licenses/LICENSE*", "share/licenses/*{0}*/LICENSE*", "share/doc/*{0}*/copyright")
_LEVELS_UP = 4


def notices() -> dict[str, bytes]:
    """By file name."""
    return {f"LICENSE.{_OWNERS[headers][0]}": _notice(headers) for headers in HEADER_SETS}


def _notice(headers: HeaderSet) -> bytes:
    folder, (project, holder) = include_folder(headers), _OWNERS[headers]
    candidates: list[Path] = []
    if os.environ.get(headers.variable):
        for root in [folder, *folder.parents[:_LEVELS_UP]]:
            candidates += [path for place in _PLACES for path in sorted(root.glob(place.format(project)))]
    for path in [*candidates, headers.licence]:
        if path.is_file() and holder.encode() in (content := path.read_bytes()):
            return content
    print(
        f"warning: no licence file lies near {folder}, so the wheel has only the notice in {headers.marker}\n"
        f"help: put the LICENSE of {headers.title} into that folder before you distribute the wheel",
        file=sys.stderr,
    )
    return (folder / headers.marker).read_bytes().replace(b"\r\n", b"\n").partition(b"\n\n")[0] + b"\n"
