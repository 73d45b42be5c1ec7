"""Each verifier refuses what a faulty pass could make, and mypy refuses a kind of node that a walk leaves out."""

import dataclasses
import re
import shutil
import subprocess
import sys

import pytest
from compiling import small, versions_of
from support import ROOT

from opgen.lang.verifier import InvalidGraph
from opgen.lang.verifier import verify as verify_math
from opgen.loops import statements
from opgen.loops.lower import lower
from opgen.loops.verifier import verify
from opgen.runtime.python.math import nodes

X, I = nodes.Input("x", "float", ("N",)), nodes.Input("i", "int", ("N",))  # noqa: E741


@pytest.mark.parametrize(
    "value",
    [
        nodes.Pointwise("add", (X, I), "float"),
        nodes.Pointwise("exp", (X, X), "float"),
        nodes.Pointwise("sort", (X,), "float"),
        nodes.Pointwise("both", (X, X), "bool"),
        nodes.Convert(X, "int"),
        nodes.Reduce("sum", ("D",), X),
        nodes.Take(X, ("N",), (X,), None),
        nodes.Scan("N", X, X, X),
        nodes.Input("w", "float", ()),
        nodes.Index("3"),
    ],
)
def test_faulty_math_is_refused(value):
    op = small("x: N; i: int64[N]", "N", "y = x").op
    verify_math(op, {"y": X})
    with pytest.raises(InvalidGraph):
        verify_math(op, {"y": value})


def changed(body, change):
    """`change` gives each statement's replacements."""
    inner = (statements.with_body(each, changed(statements.body_of(each), change)) for each in body)
    return [new for each in inner for new in change(each)]


def without(kind):
    return lambda each: [] if isinstance(each, kind) else [each]


def on_loops(**fields):
    return lambda each: [dataclasses.replace(each, **fields) if isinstance(each, statements.Loop) else each]


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (without(statements.Declare), "is not declared"),
        (without(statements.Start), "has no start"),
        (on_loops(carries=()), "`Carried` is misplaced|outside its loop"),
        (on_loops(vectors=1), "cannot have lanes"),
        (lambda each: each.body if isinstance(each, statements.Loop) else [each], "no loop binds|needs one loop"),
        (lambda each: each.body if isinstance(each, statements.Threads) else [each], "`Share` is misplaced"),
        (lambda each: each.body if isinstance(each, statements.InTiles) else [each], "`FromTile` is misplaced"),
        (without(statements.Store), "read before it is written"),
    ],
)
def test_faulty_loops_are_refused(change, fault):
    version = versions_of(small("x: N, D", "N, D", "e = exp(x); y = cumsum(e / sum(e, D), D)"))[-1]
    verify(version)
    with pytest.raises(InvalidGraph, match=fault):
        verify(version.with_body(changed(version.body, change)))


def test_a_reduction_that_got_no_loop_is_refused():
    program = small("x: N", "", "y = sum(x, N)")
    with pytest.raises(InvalidGraph, match="`Reduction` is misplaced"):
        verify(dataclasses.replace(lower(program.op, program.typings[0]), has_loops=True))


NEW_KINDS = {
    nodes.__name__: (
        "Node",
        "Math",
        "| Take",
        ["lang/printer", "lang/verifier", "loops/lower", "runtime/python/math/form"],
    ),
    "opgen.loops.values": ("Node", "Value", "| Gather", ["loops/printer", "passes/costs", "emit/cpp/expressions"]),
    "opgen.loops.statements": ("BaseStatement", "Statement", "| Declare", ["loops/verifier", "emit/cpp/statements"]),
}


def test_mypy_names_each_walk_that_a_new_kind_has_not_reached(tmp_path):
    shutil.copytree(ROOT / "opgen", tmp_path / "opgen")
    for module, (base, union, member, _) in NEW_KINDS.items():
        path = tmp_path / f"{module.replace('.', '/')}.py"
        head, alias, rest = path.read_text().partition(f"{union}: TypeAlias")
        path.write_text(
            f"{head}class New{union}({base}): ...\n{alias}{rest.replace(member, f'{member} | New{union}', 1)}"
        )
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        "--no-site-packages",
        "--ignore-missing-imports",
    ]
    files = [f"opgen/{walk}.py" for *_, walks in NEW_KINDS.values() for walk in walks]
    report = subprocess.run([*command, *files], cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    named = set(re.findall(r'opgen/(\S+)\.py.*"assert_never" has incompatible type "New(\w+)"', report.stdout))
    assert named >= {(walk, union) for _, union, _, walks in NEW_KINDS.values() for walk in walks}
