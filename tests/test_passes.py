"""Each pass, by its text before and after. `passes/<name>.txt` has a spec and the two texts, between lines of `---`.

With OPGEN_ACCEPT=1 the texts are written anew, to be reviewed as a diff.
"""

import os
from pathlib import Path

import pytest
from compiling import checked, texts_around

from opgen.targets.cpu import CPU
from opgen.targets.cuda import CUDA

TARGETS = {"passes": CPU, "cuda_passes": CUDA}
CASES = sorted(path for folder in TARGETS for path in Path(__file__).with_name(folder).glob("*.txt"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_pass_gives_the_reviewed_text(path):
    spec, *expected = path.read_text().split("---\n")
    program = checked(f"name: Op\ndomain: test\n{spec}")
    before, after = texts_around(path.stem.partition("-")[0], program, TARGETS[path.parent.name])
    assert before != after
    if os.environ.get("OPGEN_ACCEPT"):
        path.write_text("---\n".join([spec, before, after]))
    else:
        assert [before, after] == expected


def test_every_pass_has_a_case():
    names = {each.name for target in TARGETS.values() for each in target.passes}
    assert {path.stem.partition("-")[0] for path in CASES} >= names
