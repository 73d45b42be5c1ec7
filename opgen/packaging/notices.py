"""The licence notices of the third-party code that is compiled into a library."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from opgen.platforms import Platform
from opgen.toolchain import zig
from opgen.toolchain.headers import HEADER_SETS, ONNX_RUNTIME, XSIMD, HeaderSet, include_folder

# Each set's project, and the holder by which its licence is told from another that lies near the headers.
_OWNERS = {ONNX_RUNTIME: ("onnxruntime", "Microsoft Corporation"), XSIMD: ("xsimd", "Johan Mabille")}
# As release archives, conda packages and Debian lay it out.
_PLACES = ("LICENSE*", "info/licenses/LICENSE*", "share/licenses/*{0}*/LICENSE*", "share/doc/*{0}*/copyright")
_LEVELS_UP = 4
# What zig links in. libc++abi and libunwind have the licence of libc++.
_IN_ZIG = {"zig": "LICENSE", "libcxx": "lib/libcxx/LICENSE.TXT"}
_IN_ZIG_FOR_WINDOWS = {"mingw-w64": "lib/libc/mingw/COPYING"}
_CUDA_NOTICE = b"""The library holds NVIDIA's static CUDA runtime and parts of its device math library.
The CUDA Toolkit's licence applies to those: https://docs.nvidia.com/cuda/eula/
"""


def notices(zig_platform: Platform | None, with_cuda: bool = False) -> dict[str, bytes]:
    """By file name. `zig_platform` is None if another compiler built the library."""
    found = {f"LICENSE.{_OWNERS[headers][0]}": _notice(headers) for headers in HEADER_SETS}
    if zig_platform:
        paths = _IN_ZIG | (_IN_ZIG_FOR_WINDOWS if zig_platform.system == "Windows" else {})
        found |= {f"LICENSE.{name}": (zig.home() / path).read_bytes() for name, path in paths.items()}
    return found | ({"NOTICE.cuda": _CUDA_NOTICE} if with_cuda else {})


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
