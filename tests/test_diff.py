"""`opgen diff`."""

import shutil

import pytest
from support import SPECS, opgen_command, run, write_specs

from opgen.compatibility.compare import compare

MATH = """
name: Scale
version: 2
types: {T: [float32, float64]}
inputs:
  x: T[..., D]
  gain: T[D]
  bias: {type: "T[D]", default: 0}
attributes:
  epsilon: {type: float, default: 0.5, min: 0}
  mode: {type: string, default: a, choices: [a, b]}
  level: {type: int, default: 1, min: 0, max: 2}
dims: {Half: D // 2}
require: [D <= 4096]
outputs:
  y: T[..., D]
  z: T[Half]
compute: |
  total = sum(x * x, D) + epsilon
  y = x / total * gain + bias
  z = index(Half)
"""
BODY = """
name: Join
types: {T: [float32, float64], U: [float32, float64]}
inputs:
  first: U[N]
  xs: {type: "T[M]", variadic: true}
dims: {K: dynamic}
outputs:
  y: T[K]
cpp: |
  y.allocate({N});
  OPGEN_CHECK(N > 0, "a b");
"""


def changes(tmp_path, text, *edits):
    edited = text
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in edited
        edited = edited.replace(old, new)
    found = compare(write_specs(tmp_path / "old", "diffed", text), write_specs(tmp_path / "new", "diffed", edited))
    return [f"{change.severity}: {change.reason}" for _, change in found]


CASES = [
    ("breaking: the op is removed", MATH, "name: Scale", "name: ScaleV2"),
    ("breaking: the op is removed from this domain", MATH, "version: 2", "version: 2\ndomain: other"),
    ("breaking: its version rose", MATH, "version: 2", "version: 3"),
    ("breaking: float64 removed from inputs `x`, `gain`, `bias`", MATH, ", float64", ""),
    ("breaking: inputs are reordered", MATH, "  x: T[..., D]\n  gain: T[D]", "  gain: T[D]\n  x: T[..., D]"),
    ("breaking: outputs are reordered", MATH, "  y: T[..., D]\n  z: T[Half]", "  z: T[Half]\n  y: T[..., D]"),
    ("breaking: new required input `more`", MATH, "attributes:", "  more: T[D]\nattributes:"),
    ("breaking: new input `more` takes a position", MATH, "  gain:", '  more: {type: "T[D]", default: 1}\n  gain:'),
    ("breaking: new required output", MATH, "compute: |", "  more: T[D]\ncompute: |\n  more = gain"),
    ("breaking: input `bias` is removed", MATH, '  bias: {type: "T[D]", default: 0}\n', "", " + bias", ""),
    ("breaking: input `bias` is now required", MATH, ", default: 0}", "}"),
    ("breaking: the default of input `bias` changed from 0 to 1", MATH, "default: 0}", "default: 1}"),
    ("breaking: new required attribute `k`", MATH, "attributes:", "attributes:\n  k: int"),
    ("breaking: attribute `mode` is removed", MATH, "mode:", "kind:"),
    ("breaking: attribute `epsilon` is now required", MATH, "default: 0.5, ", ""),
    ("breaking: the type of attribute `level`", MATH, "type: int", "type: float"),
    ("breaking: the default of attribute `epsilon` changed from 0.5 to 0.25", MATH, "0.5", "0.25"),
    ("breaking: the range of attribute `epsilon` is narrowed", MATH, "min: 0}", "min: 0, max: 1}"),
    ("breaking: the range of attribute `mode` is narrowed", MATH, "[a, b]", "[a, c]"),
    (
        "breaking: the range of attribute `level` is narrowed",
        MATH,
        "int, default: 1, min: 0, max: 2",
        "bool, default: 1",
    ),
    ("breaking: its shapes are narrowed", MATH, "...", "N"),
    ("breaking: its shapes are narrowed", MATH, "4096", "4095"),
    ("breaking: its shapes are narrowed", MATH, "4096]", "4096, D % 2 == 0]"),
    ("breaking: its shapes are narrowed", MATH, "4096]", "4096, epsilon < 3.0]"),
    ("breaking: its shapes are narrowed", MATH.replace("gain: T[D]", "gain: T[..., D]"), "...", "*A"),
    ("breaking: its shapes are narrowed", BODY, "T[M]", "T[N]"),
    ("breaking: the shape of output `z` changed", MATH, "D // 2", "(D + 1) // 2"),
    ("breaking: the shape of output `y` changed", MATH, "y: T[..., D]", "y: T[D, ...]"),
    ("breaking: the dtype of output `z` changed", MATH, "z: T", "z: int64"),
    ("breaking: a combination of dtypes is removed", BODY, ", U: [float32, float64]", "", "U[", "T["),
    ("breaking: input `xs` is no longer variadic", BODY, ", variadic: true", ""),
    ("breaking: it is now `external`", BODY, "cpp:", "external: true\ndoc:"),
    ("warning: the math of `y` changed", MATH, "+ bias", "- bias"),
    ("warning: the math of `y` changed", MATH, "x / total", "total / x"),
    ("warning: the math of `y` changed", MATH, "sum(", "mean("),
    ("warning: the math changed", BODY, "N > 0", "N > 1"),
    ("warning: the math changed", BODY, "a b", "a  b"),
    ("warning: it now requires `D <= 8192`", MATH, "4096", "8192"),
    ("warning: an output's shape is no longer dynamic", BODY, "dynamic", "N"),
    ("safe: new op", MATH, "name: Scale", f"{BODY}---\nname: Scale"),
    ("safe: its version fell", MATH, "version: 2", "version: 1"),
    ("safe: float16 added to", MATH, "float64", "float64, float16"),
    ("safe: new optional input", MATH, "attributes:", '  more: {type: "T[D]", default: 1}\nattributes:'),
    ("safe: new optional attribute", MATH, "attributes:", "attributes:\n  k: {type: int, default: 1}"),
    ("safe: input `gain` is renamed to `weight`", MATH, "gain", "weight"),
    ("safe: input `gain` is now optional", MATH, "gain: T[D]", 'gain: {type: "T[D]", default: 1}'),
    ("safe: the range of attribute `mode` is widened", MATH, "[a, b]", "[a, b, c]"),
    ("safe: its shapes are widened", MATH, "require: [D <= 4096]\n", ""),
    ("safe: its shapes are widened", MATH, "D // 2", "(D - D % 2) // 2"),
    ("safe: its shapes are widened", MATH.replace("...", "N"), "N,", "...,"),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_a_change_is_sorted_with_its_reason(tmp_path, case):
    expected, *spec_and_edits = case
    found = changes(tmp_path, *spec_and_edits)
    assert any(line.startswith(expected) for line in found), found
    if not expected.startswith("breaking"):
        assert len(found) == 1, found


@pytest.mark.parametrize(
    "spec_and_edits",
    [
        (MATH, "total", "energy", " + ", "+", "  z =", "  # Counts.\n  z ="),
        (MATH, "  total = sum(x * x, D) + epsilon\n", "", "total", "(epsilon + sum(x * x, D))"),
        (MATH, "x / total * gain + bias", "bias + gain * (x / total)"),
        (MATH, "D", "Width", "T", "Real", "Half", "H"),
        (MATH, "[float32, float64]", "[double, tensor(float)]", "0.5", "5e-1", "version:", "doc: New.\nversion:"),
        (MATH, "min: 0, max: 2", "choices: [2, 1, 0]", "D <= 4096", "4096 >= D"),
        (BODY, "({N});", "( {N} );  // As long as the first."),
    ],
)
def test_another_spelling_is_no_change(tmp_path, spec_and_edits):
    assert changes(tmp_path, *spec_and_edits) == []


def test_the_catalogue_equals_itself_until_a_header_changes(tmp_path):
    copy = shutil.copytree(SPECS, tmp_path / "specs")
    assert compare(SPECS, copy) == []
    with (copy / "rotated_boxes.h").open("a") as header:
        header.write("inline int added() { return 1; }\n")
    assert [(op, change.severity) for op, change in compare(SPECS, copy)] == [("ai.opgen::NmsRotated", "warning")]


def test_old_may_be_a_git_revision(tmp_path):
    def git(*arguments):
        result = run(["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments], cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def commit():
        git("add", "-A")
        git("commit", "-m", "Change the specs")

    def diff(*arguments):
        return opgen_command("diff", *arguments, cwd=project)

    project = tmp_path / "my projèct"
    specs = write_specs(project / "specs", "diffed", MATH.replace("+ bias", "+ bais"))
    (tmp_path / "join.txt").write_text(BODY)
    (specs / "join.yaml").symlink_to("../../join.txt")
    git("init")
    commit()
    write_specs(specs, "diffed", MATH)
    assert "HEAD:my projèct/specs/ops.yaml:" in diff("HEAD").stderr
    commit()
    assert diff("HEAD").stdout == "no change that a model could notice\n"

    write_specs(specs, "diffed", MATH.replace("+ bias", "- bias"))
    result = diff("HEAD", "specs/ops.yaml")
    assert (result.returncode, result.stdout.partition(":")[0]) == (0, "warning")
    (specs / "join.yaml").unlink()
    status = git("status", "--porcelain")
    result = diff("HEAD", "specs")
    assert result.returncode == 1
    assert result.stdout.startswith("breaking: test.diffed::Join: the op is removed\n")
    assert git("status", "--porcelain") == status

    specs.rename(project / "ops")
    assert "no specs in `ops` at HEAD" in diff("HEAD", "ops").stderr
    assert diff("HEAD:my projèct/specs", "ops").stdout == result.stdout
    result = diff("v9", "ops")
    assert result.returncode == 1
    assert "`v9` is neither a folder nor a git revision" in result.stderr
