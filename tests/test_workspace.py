"""Generating loses nothing."""

import errno
import sys
from pathlib import Path

import pytest
from support import opgen_command, run, write_specs

from opgen import OpgenError
from opgen.workspace import MANIFEST, compare, write_tree

OLD = {"same.txt": "same", "a/changed.txt": "old", "b/c/orphan.txt": "orphan"}
NEW = {"same.txt": "same", "a/changed.txt": "new", "d/added.txt": "added"}
SPEC = "name: First\ninputs: {x: float32}\noutputs: {y: float32}\ncompute: y = x\n"


def contents(root):
    files = (path for path in root.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(root).as_posix(): path.read_text() for path in files}


@pytest.fixture
def root(tmp_path):
    write_tree(tmp_path / "generated", OLD)
    return tmp_path / "generated"


def test_only_what_differs_is_written_and_own_files_survive(root):
    (root / "b/notes.txt").write_text("mine")
    before = (root / "same.txt").stat()
    write_tree(root, NEW, force=True)
    assert contents(root) == {**NEW, "b/notes.txt": "mine"}
    assert not (root / "b/c").exists()
    assert (root / "same.txt").stat().st_mtime_ns == before.st_mtime_ns
    assert not compare(root, NEW)


@pytest.mark.parametrize("path", OLD)
def test_a_hand_edit_needs_force(root, path):
    (root / path).write_text("edited")
    with pytest.raises(OpgenError, match=f"(?s)edited by hand.*{path}.*--force"):
        write_tree(root, NEW)
    assert contents(root) == {**OLD, path: "edited"}
    write_tree(root, NEW, force=True)
    assert contents(root) == NEW


@pytest.mark.parametrize("path", ["d/added.txt", "d", "d/added.txt/inside"])
def test_an_own_file_in_the_way_survives_even_force(root, path):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text("mine")
    with pytest.raises(OpgenError, match="did not write|in the way"):
        write_tree(root, NEW, force=True)
    assert contents(root) == {**OLD, path: "mine"}


def test_nothing_outside_is_touched(root, tmp_path):
    outside = tmp_path / "outside"
    (root / "b").rename(outside)
    (root / "b").symlink_to(outside)
    (root / "a/changed.txt").rename(outside / "linked.txt")
    (root / "a/changed.txt").symlink_to(outside / "linked.txt")
    with (root / MANIFEST).open("a") as manifest:
        manifest.write(f"{'0' * 64}  ../outside/linked.txt\n{'0' * 64}  {outside}/linked.txt\n")
    write_tree(root, NEW, force=True)
    with pytest.raises(OpgenError, match="leads outside"):
        write_tree(root, OLD, force=True)
    assert contents(outside) == {"c/orphan.txt": "orphan", "linked.txt": "old"}


@pytest.mark.parametrize("following", [OLD, NEW])
@pytest.mark.parametrize("failure", ["kill", KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
@pytest.mark.parametrize("step", range(4))
def test_the_next_run_recovers_from_a_failure_at_any_write(root, step, failure, following, monkeypatch):
    writes, write_bytes = iter(range(9)), Path.write_bytes

    def failing(path, content):
        if next(writes) != step:
            return write_bytes(path, content)
        write_bytes(path, content[:2])
        if failure == "kill":
            # A killed process cleans nothing up.
            patch.setattr(Path, "unlink", lambda *_, **__: None)
        raise SystemExit if failure == "kill" else failure

    with monkeypatch.context() as patch, pytest.raises((SystemExit, KeyboardInterrupt, OSError)):
        patch.setattr(Path, "write_bytes", failing)
        write_tree(root, NEW)
    write_tree(root, following)
    assert contents(root) == following
    assert not compare(root, following)


def test_a_write_that_fails_names_the_file(tmp_path):
    write_specs(tmp_path / "specs", "first", SPEC)
    limited = "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)); import opgen.__main__"
    result = run([sys.executable, "-B", "-c", limited, "generate"], cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("error: File too large: generated/")
    assert opgen_command("generate", cwd=tmp_path).returncode == 0


def test_check_reports_every_difference_and_writes_nothing(tmp_path):
    def generate(*options):
        result = opgen_command("generate", *options, cwd=tmp_path)
        return result.returncode, result.stderr

    write_specs(tmp_path / "specs", "first", SPEC)
    assert generate("--check")[0] == 1
    assert not (tmp_path / "generated").exists()
    generate()
    for path in (tmp_path / "generated/CMakeLists.txt", tmp_path / "generated" / MANIFEST):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert generate("--check") == (0, "")

    write_specs(tmp_path / "specs", "first", SPEC.replace("First", "Second"))
    before = contents(tmp_path)
    status, errors = generate("--check")
    assert (status, contents(tmp_path)) == (1, before)
    for state, page in (("changed", "index"), ("missing", "ops/second"), ("orphaned", "ops/first")):
        assert f"{state}: generated/docs/{page}.md\n" in errors

    (tmp_path / "generated" / MANIFEST).unlink()
    assert [generate(*options)[0] for options in ([], ["--force"], ["--check"])] == [1, 0, 0]
