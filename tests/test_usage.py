"""Wrong usage, and the page that describes the right one."""

import re

import pytest
from support import ROOT

from opgen.cli import main

MANUAL = (ROOT / "docs/commands.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "required: COMMAND"),
        (["chek"], "did you mean `check`?"),
        (["check"], "required: MODEL"),
        (["check", "m.onnx", "--fix"], "--fix and -o OUT go together"),
        (["check", "m.onnx", "-o", "out.onnx"], "--fix and -o OUT go together"),
        (["generate", "--check", "--force"], "not allowed with"),
        (["bench", "--threads", "0"], "from 1 to 1024"),
    ],
)
def test_wrong_usage_exits_2(capsys, arguments, words):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 2
    assert words in capsys.readouterr().err


def test_the_manual_has_every_command_with_its_options(capsys, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")

    def help_of(*command):
        with pytest.raises(SystemExit):
            main([*command, "--help"])
        return capsys.readouterr().out

    def options(text):
        return set(re.findall(r"(?<=[ \[])--?[A-Za-z][\w-]*", text)) - {"-h"}

    documented = dict(re.findall(r"^```text\nopgen (\w+)(.*)$", MANUAL, re.MULTILINE))
    assert documented.keys() == set(re.findall(r"^    (\w+) ", help_of(), re.MULTILINE))
    for command, synopsis in documented.items():
        assert options(synopsis) == options(help_of(command).partition("\n\n")[0]), command
