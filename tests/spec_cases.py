"""Reads the tables in spec_tables/.

A case starts at `=== title`, with the text of op.yaml. `+++ path` starts another file, and `>>>` the diagnostics.
In a file, `<TAB>` stands for a tab and `<U+00A0>` for that character.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from opgen import OpgenError
from opgen.analysis import analyse
from opgen.emit.tree import generated_files

TABLES = Path(__file__).with_name("spec_tables")


@dataclass(frozen=True)
class Case:
    title: str
    files: dict[str, str]
    diagnostics: str

    def write(self, folder):
        for path, text in self.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
        return folder


def read_table(name):
    cases = []
    for block in re.split(r"^=== ", (TABLES / f"{name}.txt").read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
        title, _, rest = block.partition("\n")
        files, _, diagnostics = rest.partition(">>>\n")
        files = re.sub(r"<U\+(\w+)>", lambda code: chr(int(code[1], 16)), files.replace("<TAB>", "\t"))
        parts = ["op.yaml", *re.split(r"^\+\+\+ (.+)\n", files, flags=re.MULTILINE)]
        cases.append(Case(title, dict(zip(parts[::2], parts[1::2], strict=True)), diagnostics.strip()))
    return cases


def emit(specs):
    return generated_files(analyse(Path(specs)))


def refusal(specs):
    """What opgen says of these specs; empty if it accepts them."""
    try:
        emit(specs)
    except OpgenError as error:
        return str(error)
    return ""
