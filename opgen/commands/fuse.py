"""`opgen fuse`."""

from __future__ import annotations

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

from opgen.analysis import analyse
from opgen.errors import Fault
from opgen.fusion.pipeline import Fusing, Settings
from opgen.fusion.project import Project
from opgen.fusion.report import report
from opgen.models.files import check_copy, read_model, weight_files, write_copy
from opgen.running.feeds import feed_for, help_for
from opgen.running.sessions import sound_model
from opgen.spec.files import find_files
from opgen.toolchain.places import cache_folder
from opgen.workspace import check_writable, read_manifest, replace_file, write_tree


def run(arguments: argparse.Namespace) -> int:
    path, folder = arguments.model, arguments.output
    model = sound_model(path)
    feed = feed_for(model, arguments.inputs, arguments.shape)
    given = analyse(arguments.specs) if arguments.specs else None
    _check_folder(folder, arguments.specs, arguments.force)
    earlier = _earlier_weights(folder)
    check_copy(model, path, folder / "model.onnx", earlier)
    help = help_for(feed, arguments.inputs)
    settings = Settings(path, given, arguments.only_specs, arguments.all, arguments.threads, help)
    project = Project(folder, given)
    # The weights are copied there, and a system's own temporary folder may be in memory.
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="fuse-", dir=cache_folder()) as scratch:
        fusing = Fusing(model, feed, project, settings, Path(scratch))
        fused = fusing.run()
    text = report(settings, fusing.outcome)
    check_writable(folder / "specs", arguments.force)
    # An earlier run's model must not outlast its specs.
    (folder / "model.onnx").unlink(missing_ok=True)
    write_tree(folder / "specs", project.files(each.op for each in fusing.outcome.kept), arguments.force)
    write_copy(fused, path, folder / "model.onnx", earlier)
    replace_file(folder / "report.md", text.encode())
    print(text, end="")
    return 0


def _earlier_weights(folder: Path) -> list[str]:
    """The files that an earlier run copied there, unless another model in the folder could need them."""
    is_earlier_run = read_manifest(folder / "specs") and (folder / "model.onnx").is_file()
    if not is_earlier_run or any(each.name != "model.onnx" for each in folder.glob("*.onnx")):
        return []
    with contextlib.suppress(Fault):
        return weight_files(read_model(folder / "model.onnx"))
    return []


def _check_folder(folder: Path, given: Path | None, force: bool) -> None:
    specs = folder / "specs"
    for each in (folder, specs):
        if each.exists() and not each.is_dir():
            raise Fault(f"{each} is a file, so the results cannot go there", help="give -o a folder")
    if given and Path(os.path.realpath(specs)).is_relative_to(os.path.realpath(find_files(given).root)):
        raise Fault(f"{specs} would be part of the project in {given}", help="give -o another folder")
    check_writable(specs, force)
    if specs.is_dir() and not read_manifest(specs) and ((found := find_files(specs)).settings or found.specs):
        raise Fault(f"{specs} has a project that `opgen fuse` did not write", help="give -o another folder")
