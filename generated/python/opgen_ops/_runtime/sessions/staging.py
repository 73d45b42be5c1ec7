"""Shows ONNX Runtime an adapted copy of a model file, in a place from which it finds the model's external weights.

The runtime also has a setting for that folder, but it would stay on the caller's options and mislead the next model.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..onnx.protos import every_node, weight_locations


class Stage:
    """Where the copy goes. It is the same place each time, since a session that changes providers reads it again."""

    def __init__(self, original: Path) -> None:
        self._original = original.absolute()
        self._name = f".{uuid.uuid4().hex}.onnx"

    @contextlib.contextmanager
    def holding(self, model: Any) -> Iterator[Path]:
        locations = weight_locations(model)
        # A hub's cache links the model and its weights into one other folder. The runtime follows no other link.
        folder = self._original.resolve().parent
        files = [(self._original.parent / entry.value).resolve() for entry in locations]
        is_contained = all(file.is_relative_to(folder) for file in files)
        if is_contained:
            for entry, file in zip(locations, files, strict=True):
                entry.value = file.relative_to(folder).as_posix()
        else:
            folder = self._original.parent
        needs_folder = bool(locations) or any(node.op_type == "EPContext" for node in every_node(model))
        with contextlib.ExitStack() as stack:
            if not needs_folder or (is_contained and not os.access(folder, os.W_OK)):
                private = Path(tempfile.gettempdir(), f"opgen{self._name}")
                private.mkdir(mode=0o700)
                stack.callback(shutil.rmtree, private, ignore_errors=True)
                self._copy_weights({entry.value for entry in locations}, folder, private)
                folder = private
            path = folder / self._name
            stack.callback(path.unlink, missing_ok=True)
            path.write_bytes(model.SerializeToString())
            yield path

    def _copy_weights(self, names: set[str], source: Path, target: Path) -> None:
        if names:
            warnings.warn(
                f"{self._original} needs a change in order to load, and its folder is read-only, so its weights are "
                "copied first; `opgen check` says what the change is",
                stacklevel=1,
            )
        for name in names:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, target / name)
