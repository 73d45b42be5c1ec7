"""Where opgen keeps what it can make again."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from opgen.errors import Fault

_LEAST_FREE_BYTES = 1 << 20


def cache_folder() -> Path:
    if chosen := os.environ.get("OPGEN_CACHE_DIR"):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    return platformdirs.user_cache_path("opgen")


def check_room(folder: Path, report: str = "") -> None:
    """For after a tool has failed while writing in `folder`: on a full disk, most blame something else."""
    disk = shutil.disk_usage(folder)
    if "No space left on device" in report or disk.free < min(disk.total, _LEAST_FREE_BYTES):
        message = f"No space left on device, while writing in {folder}"
        raise Fault(message, help="free some space there and in the temporary folder, and run this again")
