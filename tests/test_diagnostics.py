"""Each rule of the spec language: what breaks it gets exactly its diagnostic, and what it allows is accepted."""

import os

import pytest
from spec_cases import emit, read_table, refusal
from support import opgen_command

import opgen

SUBJECTS = ("keys", "yaml", "tensors", "formulas", "attributes", "compute", "project", "signatures")
FAULTY = {f"{subject}: {case.title}": case for subject in SUBJECTS for case in read_table(subject)}
ACCEPTED = {case.title: case for case in read_table("accepted")}


@pytest.mark.parametrize("title", FAULTY)
def test_a_faulty_spec_gets_its_diagnostics_and_no_others(title, tmp_path, monkeypatch):
    case = FAULTY[title]
    monkeypatch.chdir(case.write(tmp_path / "specs"))
    assert case.diagnostics
    assert refusal(".").replace("\n\n", "\n") == case.diagnostics


@pytest.mark.parametrize("title", ACCEPTED)
def test_what_the_language_allows_is_generated(title, tmp_path):
    files = emit(ACCEPTED[title].write(tmp_path))
    assert any(path.startswith("docs/ops/") for path in files)
    for path, text in files.items():
        if path.endswith(".py") and "/_runtime/" not in path:
            compile(text, path, "exec")


def test_the_command_reports_every_fault_and_leaves_the_tree(tmp_path):
    def tree():
        files = (path for path in (tmp_path / "generated").rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    ACCEPTED["scalars"].write(tmp_path / "specs")
    assert opgen_command("generate", cwd=tmp_path).returncode == 0
    before, case = tree(), FAULTY["project: faults in several places"]
    result = opgen_command("generate", ".", "-o", "../generated", cwd=case.write(tmp_path / "specs"))
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.strip().replace("\n\n", "\n") == case.diagnostics
    assert tree() == before


def test_a_faulty_spec_makes_no_output_folder(tmp_path):
    FAULTY["keys: no name"].write(tmp_path / "specs")
    assert opgen_command("generate", cwd=tmp_path).returncode == 1
    assert os.listdir(tmp_path) == ["specs"]


def test_load_raises_the_same_diagnostics(tmp_path):
    with pytest.raises(opgen.OpgenError, match="op.yaml:9:7: error: unknown function `sqr`"):
        opgen.load(FAULTY["compute: unknown function"].write(tmp_path))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda file: None, "no specs in"),
        (lambda file: file.write_text("# Nothing yet.\n---\n"), "no specs in"),
        (lambda file: file.parent.rmdir(), "does not exist"),
        (lambda file: file.symlink_to("gone.yaml"), "op.yaml:1:1: error: cannot read this file"),
        (os.mkfifo, "op.yaml:1:1: error: this is not a regular file"),
        (lambda file: file.write_bytes(b"name: A\ndoc: caf\xe9\n"), "op.yaml:2:9: error: this is not valid UTF-8"),
        (lambda file: file.with_name(os.fsdecode(b"caf\xe9.yaml")).write_text("name: A"), "name has a control"),
    ],
)
def test_files_that_hold_no_spec(make, message, tmp_path):
    (tmp_path / "specs").mkdir()
    make(tmp_path / "specs/op.yaml")
    assert message in refusal(tmp_path / "specs")


def test_a_flood_of_errors_is_cut_short(tmp_path):
    (tmp_path / "op.yaml").write_text("".join(f"key{number}: 1\n" for number in range(5000)))
    message = refusal(tmp_path)
    assert message.count("unknown key") == 100
    assert message.endswith("error: stopping after 100 errors")
