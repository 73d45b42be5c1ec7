"""Runs the listings of the pages on C++ bodies and on deployment."""

import os
import re
import sys
from pathlib import Path

import onnx
import onnxruntime
from host.running import runtime_library
from support import ROOT, declared, model_of, run

from opgen.toolchain.headers import ONNX_RUNTIME, include_folder

_LISTING = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
# The commands of this environment, whether or not it is active.
_COMMANDS = 'python() { "$PYTHON" "$@"; }; opgen() { python -m opgen "$@"; }\n'


def follow(page, folder, **variables):
    """Saves each listing that has a title, and runs each `sh` one. `output` is what the last of those printed."""
    printed, compared = None, 0
    for language, title, text in _LISTING.findall((ROOT / "docs" / page).read_text()):
        if title == "output":
            assert printed == text
            compared += 1
        elif title:
            (folder / title).parent.mkdir(exist_ok=True)
            (folder / title).write_text(text)
        elif language == "sh":
            result = run(["sh", "-ec", _COMMANDS + text], cwd=folder, env={"PYTHON": sys.executable, **variables})
            assert result.returncode == 0, result.stdout + result.stderr
            printed = result.stdout
    assert compared


def test_from_an_empty_folder_to_a_cpp_op(tmp_path):
    follow("cpp.md", tmp_path)


def test_loading_the_library_from_cpp(ops, tmp_path):
    model = model_of(ops, [ops.nodes.swi_glu(["x"], ["y"])], [declared("x", "float32")], [declared("y", "float32")])
    onnx.save(model, tmp_path / "model.onnx")
    # The wheel has the C library, but not under the names that a linker and a loader look for.
    for name in ("libonnxruntime.so", "libonnxruntime.so.1"):
        (tmp_path / name).symlink_to(runtime_library(Path(onnxruntime.__file__).parent))
    folders = {"ORT_INCLUDE": os.fspath(include_folder(ONNX_RUNTIME)), "ORT_LIB": os.fspath(tmp_path)}
    follow("deployment.md", tmp_path, OPS_LIBRARY=ops.library_path(), **folders)
