"""Math as text, and its simplifier."""

import pytest
import yaml
from compiling import round_trip_fault, small
from fuzz.structures import draw_program
from support import SPECS

from opgen.analysis import analyse
from opgen.lang import simplify
from opgen.lang.printer import compute_text
from opgen.passes.pipeline import simplified


def check_round_trip(spec):
    assert round_trip_fault(spec) is None


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_fuzzed_math_reads_back_to_the_same_graph(first):
    for seed in range(first, first + 100):
        check_round_trip(draw_program(seed).spec())


def test_the_catalogue_reads_back_to_the_same_graph():
    for op in analyse(SPECS).project.ops:
        if op.form == "compute":
            [spec] = (each for each in yaml.safe_load_all((SPECS / op.path).read_text()) if each["name"] == op.name)
            kept = {key: spec[key] for key in spec if key not in ("reference", "examples")}
            check_round_trip(yaml.safe_dump({"domain": "test", **kept}, sort_keys=False))


@pytest.mark.parametrize(
    "math",
    [
        "y = (-2) ** x - -x ** 2 + 2 ** -x",
        "y = (x - (x - 1)) / (x * (x / 3)) + (x ** x) ** x",
        "y = where((x < 1) == (x > 2), ~(x < 0) & ((x > 3) | isnan(x)), False)",
        "y = (x if flag else 1) if not flag and class_ > 1 else (2 if flag else x) + (mode == 'a')",
        "y = scan(1.0, i, N) + cumsum(i, N) + scan(1, 2, N) + -0.0 + inf * nan * pi",
        "_, t1 = unstack(stack(x, i), 2); y = t1 * t1 + class_",
        "b = x > 0; y = floor(b) * 1.0 + where(b, floor(b), b) + take(ceil(b), N=b, fill=b) + take(x, N=b)",
        "y = i ** (2 - 3) + i * 1.0 + i ** 2.0 + -9223372036854775808",
    ],
)
def test_awkward_math_reads_back(math):
    head = "name: Op\ndomain: test\ninputs: {x: 'float32[N]', i: 'int64[N]'}\noutputs: {y: 'float32[N]'}\n"
    check_round_trip(f"{head}attributes: {{flag: bool, class: int, mode: string}}\ncompute: |\n  {math}")


def simple_text(math, rules=simplify.RULES):
    program = small("x: N; z: N; i: int64[N]; b: bool[N]", "N", f"y = {math}", "attributes: {flag: bool}")
    [typing] = program.typings
    text = compute_text(program.op, simplify.simplify(typing.outputs, typing.labels, rules), typing.labels)
    return text.removeprefix("y = ").strip()


REWRITES = [
    ("fold_constants", "i + (2 + 7 // 2)", "i + 5"),
    ("drop_neutral_operand", "(1 * x / 1 - 0) * (i + 0)", "x * i"),
    ("cancel_negations", "where(~(~b), -(-x), z)", "where(b, x, z)"),
    ("absorb_negation", "(x + -z) - -x", "x - z + x"),
    ("expand_small_power", "x ** 3", "x * x * x"),
    ("multiply_by_exact_reciprocal", "x / 4", "x * 0.25"),
    ("decide_selection", "where(True, x, z) + where(b, z, z) + (x if flag else x)", "x + z + x"),
    ("swap_inverted_selection", "where(~b, x, z)", "where(b, z, x)"),
    ("drop_repeated_operation", "maximum(x, x) + abs(abs(z)) + floor(round(x))", "x + abs(z) + round(x)"),
    ("drop_take_in_place", "take(x, N=index(N))", "x"),
]


@pytest.mark.parametrize(("rule", "before", "after"), REWRITES)
def test_a_rule_alone_rewrites_its_case(rule, before, after):
    assert simple_text(before, (getattr(simplify, rule),)) == after


def test_a_part_of_a_stack_is_what_was_stacked():
    program = small("x: N; z: N", "N", "_, y = unstack(stack(x, z), 2)")
    typing = simplified(program.op, program.typings[0])
    assert compute_text(program.op, typing.outputs, typing.labels) == "y = z\n"


def test_every_rule_has_a_case():
    assert {rule.__name__ for rule in simplify.RULES} == {*(rule for rule, _, _ in REWRITES), "unstack_stack"}


@pytest.mark.parametrize(
    "math",
    [
        "x + 0.0",
        "x - -0.0",
        "x * 0.0",
        "x - x",
        "x / 3.0",
        "i + 1 // 0",
        "i + 4611686018427387904 * 2",
        "where(True, i, i // i)",
        "where(True, 1.0, x)",
    ],
)
def test_what_would_change_a_value_an_axis_or_an_error_is_left(math):
    assert simple_text(math) == math
