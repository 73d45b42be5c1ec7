"""Runs the listings of the README and of the tutorial."""

import re
import shlex

import pytest
from support import ROOT, SPECS, opgen_command, python

from opgen.analysis import analyse


def listings(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
def test_the_tutorial_works_from_top_to_bottom(tmp_path):
    """A listing whose first line is a comment with a path is saved there. The others are run."""
    commands = []
    for language, text in listings("docs/tutorial.md"):
        if saved := re.match(r"# (specs/\S+)\n", text):
            (tmp_path / saved[1]).write_text(text)
        elif language == "python":
            python(text, cwd=tmp_path)
        elif language == "sh":
            for line in text.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "opgen"
                result = opgen_command(*arguments, cwd=tmp_path)
                assert result.returncode == 0, f"{line}\n{result.stdout}\n{result.stderr}"
                commands.append(arguments[0])
    assert {"init", "test", "bench", "check", "package"} <= set(commands)
    assert len(list(tmp_path.glob("dist/*.whl"))) == 1


def test_the_readme_shows_the_shipped_op_and_its_result(ops, tmp_path):
    by_language = dict(reversed(listings("README.md")))
    (tmp_path / "op.yaml").write_text(by_language["yaml"])
    [shown], [shipped] = analyse(tmp_path).programs, analyse(SPECS).matching("RmsNorm")
    assert (shown.op.body, shown.op.inputs[:2], shown.op.outputs) == (
        shipped.op.body,
        shipped.op.inputs[:2],
        shipped.op.outputs,
    )
    code = by_language["python"].replace("import opgen_ops as ops", f"import opgen; ops = opgen.load({str(SPECS)!r})")
    assert python(code).strip() == code.rstrip().rpartition("# ")[2]
