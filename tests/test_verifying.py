"""`opgen test` and `opgen bench`, on a project with faults planted in it."""

import json
import shlex

import pytest
from support import opgen_command, write_specs

from opgen.spec.model import Attribute
from opgen.verify.data import another_value

SIGNATURE = "inputs: {x: 'float32[N, D]'}\noutputs: {y: 'float32[N, D]'}\n"
SPECS = "---\n".join(
    [
        f"name: Right\n{SIGNATURE}attributes: {{k: {{type: int, default: 1, min: 1}}}}\nrequire: [k <= D]\n"
        "compute: y = x + k\nreference: oracles.py:plus\n",
        f"name: Subtle\n{SIGNATURE}compute: y = where(index(D) == 64, x + 1.001, x + 1)\nreference: oracles.py:plus\n",
        f"name: BadExample\n{SIGNATURE}compute: y = x + 1\n"
        "examples: [{inputs: {x: [[1, 2]]}, outputs: {y: [[2, 4]]}}]\n",
        f"name: Crashes\n{SIGNATURE}cpp: if (D == 17) std::abort(); std::copy_n(x.data(), x.size(), y.data());\n",
        f"name: Lost\n{SIGNATURE}cpp: std::fill_n(y.data(), y.size(), 0);\nreference: oracles.py:plsu\n",
        f"name: Unverified\n{SIGNATURE}cpp: std::copy_n(x.data(), x.size(), y.data());\n",
        f"name: Elsewhere\n{SIGNATURE}external: true\n",
        f"name: Neutral\n{SIGNATURE}attributes: {{k: {{type: float, default: 1}}}}\n"
        "compute: y = x + 1 / k\nreference: oracles.py:plus\n",
        f"name: Picky\n{SIGNATURE}attributes: {{k: {{type: int, default: 1}}}}\nreference: oracles.py:narrow\n"
        "cpp: OPGEN_CHECK(k == 1, k); for (int64_t i = 0; i < N * D; ++i) y[i] = x[i] + 1;\n",
    ]
)
ORACLES = """
    def plus(x, k=1):
        return x + k
    def narrow(x, k):
        assert len(x) < 99
        return x + k
"""


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    return write_specs(tmp_path_factory.mktemp("planted"), "planted_ops", SPECS, **{"oracles.py": ORACLES})


@pytest.fixture(scope="module")
def report(specs):
    """What was said of each op."""
    result = opgen_command("test", specs, "--seed", "3")
    assert result.returncode == 1
    assert result.stdout.endswith("3 passed, 5 failed, 1 skipped\n"), result.stdout + result.stderr
    paragraphs = result.stdout.replace("\n        ", "\t").splitlines()
    return {line.split()[1].rstrip(":,"): line for line in paragraphs}


def test_a_mismatch_gives_its_seed_shapes_worst_element_and_a_command_that_repeats_it(report):
    heading, problem, call, repeat = report["Subtle"].split("\t")[:4]
    assert heading.startswith("FAILED") and heading.endswith("seed 3")
    assert problem.startswith("against the oracle: y[") and ", 64] is " in problem
    assert call.endswith(", 65]")
    again = opgen_command(*shlex.split(repeat.removeprefix("repeat it with: opgen")))
    assert again.returncode == 1
    assert problem in again.stdout and "Right" not in again.stdout


def test_a_wrong_example_is_shown_at_its_line(report):
    assert "ops.yaml:19:" in report["BadExample"]
    assert "y[0, 1] is 3.0, but 4 is expected" in report["BadExample"]


def test_a_mistake_that_a_default_hides_is_found(report):
    assert "against the oracle" in report["Neutral"] and "k=1.75" in report["Neutral"]
    assert report["Picky"].startswith("ok")


@pytest.mark.parametrize(
    ("kind", "value", "limits", "wanted"),
    [
        ("float", 1.0, {"min": 0.0, "max": 1.0}, 0.5),
        ("float", float("inf"), {}, 0.25),
        ("float", 1.0, {"min": 1.0, "max": 1.0}, None),
        ("int", 8, {"max": 8}, 7),
        ("ints", (1, 1), {}, (1, 2)),
        ("ints", (1, 1), {"choices": (1, 3)}, (1, 3)),
        ("ints", (), {}, None),
    ],
)
def test_another_value_keeps_within_the_limits(kind, value, limits, wanted):
    assert another_value(Attribute("k", kind, **limits), value) == wanted


@pytest.mark.slow
def test_debug_finds_an_index_outside_a_tensor(tmp_path):
    spec = f"name: Before\n{SIGNATURE}cpp: for (int64_t i = 0; i < N * D; ++i) y[i] = x[i - 1];\n"
    result = opgen_command("test", write_specs(tmp_path, "stray_ops", spec), "--debug")
    assert result.returncode == 1
    assert "index [-1] is outside 'x'" in result.stdout and "--seed 0 --debug" in result.stdout


def test_a_crash_fails_its_op_and_not_the_run(report):
    assert "SIGABRT" in report["Crashes"] and ", 17]" in report["Crashes"]
    assert report["Right"].startswith("ok")


def test_it_says_what_it_could_not_check(report):
    assert "no independent oracle" in report["Unverified"] and "oracle" not in report["Right"]
    assert report["Elsewhere"] == "skipped Elsewhere: its kernel is external"
    assert "AssertionError, at " in report["Picky"] and "oracles.py:4 with shapes [129, " in report["Picky"]
    assert "did you mean `plus`?" in report["Lost"]


def test_bench_times_the_shape_that_was_asked_for(specs, tmp_path):
    result = opgen_command(
        "bench", specs, "-k", "right", "--shape", "N=3, D=40,k=2", "--threads", "2", "--json", tmp_path / "out.json"
    )
    assert result.returncode == 0, result.stderr
    assert "N=3,D=40,k=2" in result.stdout and "2 threads" in result.stdout
    [row] = json.loads((tmp_path / "out.json").read_text())["results"]
    assert row["sizes"] == {"N": 3, "D": 40, "k": 2}
    assert row["speedup"] == pytest.approx(row["standard_microseconds"] / row["microseconds"])
    assert row["gigabytes_per_second"] == pytest.approx(2 * 3 * 40 * 4 / row["microseconds"] / 1000)


def test_bench_times_a_body_alone(specs):
    result = opgen_command("bench", specs, "-k", "Unverified")
    assert result.returncode == 0, result.stderr
    assert "Unverified is timed alone" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-k", "Rihgt"], "did you mean `Right`?"),
        (["-k", "Right", "--shape", "Z=3"], "`Z` in --shape is not a size or an attribute"),
        (["-k", "Right", "--shape", "N=-3"], "`N` in --shape must be a size"),
        (["-k", "Right", "--shape", "N"], "where NAME=VALUE belongs"),
        (["-k", "Right", "--shape", "k=0"], "attribute 'k' must be at least 1, but got 0"),
        (["-k", "Right", "--shape", "D=2,k=3"], "requires k <= D"),
        (["-k", "Right", "--shape", "N=100000000,D=100000000"], "GB of memory"),
        (["-k", "Elsewhere"], "nothing to time"),
    ],
)
def test_bench_refuses_before_it_times(specs, arguments, message):
    result = opgen_command("bench", specs, *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
