"""Finds or fetches the two sets of third-party headers that a build needs."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from opgen.errors import Fault
from opgen.toolchain.places import cache_folder, check_room
from opgen.toolchain.seals import SEAL, is_intact, restore
from opgen.workspace import locked

_FETCH_SECONDS = 300


@dataclass(frozen=True)
class HeaderSet:
    title: str
    variable: str
    """Names a local copy, in the environment and in CMake."""
    package: str
    """Its file on conda-forge. Headers from the linux-64 build serve every platform."""
    sha256: str
    kept_sha256: str
    """The `_fingerprint` of the files that are kept from it."""
    marker: str
    subfolders: tuple[str, ...]
    """Where, under a folder that a user may reasonably name, the marker can be."""

    @property
    def cached(self) -> Path:
        return cache_folder() / "headers" / self.package.removesuffix(".conda")

    @property
    def licence(self) -> Path:
        return self.cached / "LICENSE"


ONNX_RUNTIME = HeaderSet(
    "ONNX Runtime 1.20.1",
    "OPGEN_ORT_INCLUDE",
    "onnxruntime-cpp-1.20.1-h641f3bf_0_cpu.conda",
    "7f922be30f5aa09c14ca836f69dc31114d20fbcc44271eb7b4ee4a73c3693541",
    "2b29d6b6bbbc345ec5eb6c5a1da5a0d7f001577f60dc58bd29a3901aea74f142",
    "onnxruntime_lite_custom_op.h",
    tuple(
        os.path.join(above, below)
        for above in ("", "include")
        for below in ("", "onnxruntime", "core/session", "onnxruntime/core/session")
    ),
)
XSIMD = HeaderSet(
    "xsimd 14.2.0",
    "OPGEN_XSIMD_INCLUDE",
    "xsimd-14.2.0-h171cf75_0.conda",
    "6eadb2d1dcf732e9f3fd1a21a41d8524f0a712f603a32861efc5efdcd97da3c9",
    "3ecbe5b992f1565b1ea7b9f2c4bf25b57ef2dcccfe2af80d8c68daed5ead29d1",
    "xsimd/xsimd.hpp",
    ("", "include"),
)
HEADER_SETS = (ONNX_RUNTIME, XSIMD)


def _locate(headers: HeaderSet, root: Path) -> Path | None:
    return next((root / folder for folder in headers.subfolders if (root / folder / headers.marker).is_file()), None)


def include_folder(headers: HeaderSet) -> Path:
    if chosen := os.environ.get(headers.variable):
        if found := _locate(headers, Path(chosen).expanduser().resolve()):
            return found
        help = f"point it at the headers of {headers.title}, or unset it to have them fetched"
        raise Fault(f"{headers.variable} is {chosen}, which has no {headers.marker}", help=help)
    if not is_intact(headers.cached):
        with locked(headers.cached.parent):
            if not is_intact(headers.cached):
                # Sound headers may have no seal, as those that release 0.1.0 fetched. They need no network.
                files = _read_files(headers.cached)
                restore(headers.cached, files if _fingerprint(files) == headers.kept_sha256 else _fetch(headers))
    found = _locate(headers, headers.cached)
    assert found
    return found


def _read_files(root: Path) -> dict[str, bytes]:
    paths = [path for path in root.rglob("*") if path.is_file() and path.name != SEAL and os.access(path, os.R_OK)]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def _fingerprint(files: dict[str, bytes]) -> str:
    listing = "".join(f"{hashlib.sha256(files[path]).hexdigest()}  {path}\n" for path in sorted(files))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def _download(headers: HeaderSet, destination: Path) -> bytes:
    """Returns the SHA-256 of what came. Rattler does not compare it, even when asked to."""
    import asyncio
    from concurrent.futures import Future

    from rattler import Channel
    from rattler.networking import Client
    from rattler.package_streaming import download_and_extract

    async def download() -> bytes:
        url = f"{Channel('conda-forge').base_url}linux-64/{headers.package}"
        return (await asyncio.wait_for(download_and_extract(Client(), url, destination), _FETCH_SECONDS))[0]

    result: Future[bytes] = Future()

    def run() -> None:
        try:
            result.set_result(asyncio.run(download()))
        except BaseException as error:
            result.set_exception(error)

    # On a thread of its own, since a notebook's thread already runs an event loop. Ctrl-C does not wait for it.
    threading.Thread(target=run, daemon=True).start()
    return result.result()


def _fetch(headers: HeaderSet) -> dict[str, bytes]:
    """The files to keep."""
    print(f"Fetching the headers of {headers.title}", file=sys.stderr)
    partial = headers.cached.with_name(f"{headers.cached.name}.partial")
    offline = (
        f"connect to conda-forge once, or set {ONNX_RUNTIME.variable} and {XSIMD.variable} to local copies of the "
        f"include folders of {ONNX_RUNTIME.title} and {XSIMD.title}"
    )
    try:
        shutil.rmtree(partial, ignore_errors=True)
        try:
            digest = _download(headers, partial / "package")
        except Exception as error:
            check_room(headers.cached.parent, str(error))
            raise Fault(
                f"cannot fetch the headers of {headers.title}: {str(error) or 'no answer'}", help=offline
            ) from None
        if digest.hex() != headers.sha256:
            raise Fault(f"{headers.package} came with the SHA-256 {digest.hex()}, not {headers.sha256}", help=offline)
        files = {f"include/{path}": content for path, content in _read_files(partial / "package/include").items()}
        return {**files, "LICENSE": (partial / "package/info/licenses/LICENSE").read_bytes()}
    finally:
        shutil.rmtree(partial, ignore_errors=True)
