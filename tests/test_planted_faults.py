"""`opgen test` and `opgen bench` fail on faults in opgen itself, which are planted in a copy of it."""

import shutil

import pytest
from support import ROOT, opgen_command, write_specs

pytestmark = pytest.mark.slow

SIGNATURE = "inputs: {x: 'T[N, D]'}\noutputs: {y: 'T[N, D]'}\ntypes: {T: [float32]}\n"
TWO_DTYPES = SIGNATURE.replace("[float32]", "[float32, float64]")
COPY = "std::copy_n(x.data(), x.size(), y.data());"
PLANTED = ("UnknownNode", "FormRaises", "OnnxBlind", "OnnxVague", "RuntimeBlind")
SPECS = "---\n".join(
    [
        *(f"name: {name}\n{SIGNATURE}compute: y = 2 * x\n" for name in ("Sound", *PLANTED)),
        f"name: Gap\n{TWO_DTYPES}compute: y = erf(x)\n",
        f"name: BehindGap\n{TWO_DTYPES}attributes: {{exact: {{type: bool, default: true}}}}\n"
        "compute: y = erf(x) if exact else x\n",
        f"name: HalfRefused\n{TWO_DTYPES}cpp: OPGEN_CHECK(sizeof(T) == 4); {COPY}\n",
        "name: Unallocated\ninputs: {x: 'float32[N]'}\noutputs: {y: 'float32[K]'}\ndims: {K: dynamic}\n"
        "cpp: if (N != 17) y.allocate({0});\n",
        "name: Misallocated\ninputs: {x: 'float32[N]'}\noutputs: {y: 'float32[K, 2]'}\ndims: {K: dynamic}\n"
        "cpp: 'y.allocate({0, N == 17 ? 3 : 2});'\n",
    ]
)
# In each file, what a text is replaced by.
FAULTS = {
    "onnx/portable.py": (
        "    form.write(formal(op.outputs, node.output))\n",
        """\
    form.write(formal(op.outputs, node.output))
    last = form.g.nodes[-1]
    if op.name == "UnknownNode":
        last.op_type = "Identical"
    if op.name == "FormRaises":
        raise ValueError("planted")
    if op.name == "BehindGap" and signature.types["T"] == "float64" and not form.attributes["exact"]:
        last.op_type = "Neg"
""",
    ),
    "onnx/schemas.py": (
        "        is_typed = ",
        '        dims = {"OnnxBlind": None, "OnnxVague": [None, None]}.get(op.name, dims)\n        is_typed = ',
    ),
    "ort_inference.cc": (
        "  refuse_string_lists(op, context);\n",
        '  if (std::string(op.name) == "RuntimeBlind") return;\n',
    ),
}


@pytest.fixture(scope="module")
def faulty_opgen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    for part in ("opgen", "templates"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    for name, (old, new) in FAULTS.items():
        [file] = folder.rglob(name)
        assert file.read_text().count(old) == 1, f"plant this fault elsewhere in {name}"
        file.write_text(file.read_text().replace(old, new))
    write_specs(folder / "specs", "faulty_ops", SPECS)
    return lambda *arguments: opgen_command(*arguments, cwd=folder, env={"PYTHONPATH": "", "OPGEN_ISA": "baseline"})


@pytest.fixture(scope="module")
def report(faulty_opgen):
    """What was said of each op."""
    result = faulty_opgen("test")
    assert result.returncode == 1 and "ok      Sound" in result.stdout, result.stdout + result.stderr
    paragraphs = result.stdout.replace("\n        ", "\t").splitlines()
    return {line.split()[1].rstrip(":,"): line for line in paragraphs}


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        ("UnknownNode", "the portable form fails: "),
        ("FormRaises", "the portable form fails: "),
        ("BehindGap", "the portable form, against the kernel"),
        ("OnnxBlind", "shape inference in onnx: no shape is inferred for `y`"),
        ("OnnxVague", "shape inference in onnx: `y` is inferred as [None, None]"),
        ("RuntimeBlind", "shape inference in ONNX Runtime: no shape is inferred for `y`"),
        ("HalfRefused", "no call succeeded in float64"),
        ("Unallocated", "the body did not call allocate"),
        ("Misallocated", "output 'y' is allocated with shape [0, 3]"),
    ],
)
def test_the_fault_fails_its_op(report, op, reason):
    assert report[op].startswith("FAILED") and reason in report[op]


def test_a_gap_of_the_runtime_is_skipped_and_named(report):
    assert report["Gap"].startswith("ok")
    assert "skipped the portable form in float64: ONNX Runtime has no kernel for Erf" in report["Gap"]


def test_bench_does_not_take_a_faulty_portable_form_for_a_gap(faulty_opgen):
    result = faulty_opgen("bench", "-k", "UnknownNode", "--shape", "N=2,D=2")
    assert result.returncode == 1 and "the portable form of UnknownNode fails" in result.stderr
