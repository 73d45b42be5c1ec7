"""Specs as people save them, specs past a limit, and bytes that are no spec at all."""

import random
import re

import pytest
from spec_cases import emit, read_table, refusal
from support import SPECS, opgen_command, write_specs

from opgen.spec import limits

CLEAN = """\
name: Scale
doc: |
  Größe, 大小.

  A second paragraph.
types:
  T: [float32, float64]
inputs:
  x: {type: "T[N, D]", doc: Rows.}
  w: {type: "T[D]", doc: Rows.}
outputs:
  y: float32[N, D]
compute: |
  h = cast(x, float32) * cast(w, float64)
  y = h - mean(h, D)
---
name: Copy
inputs:
  x: float32[N]
outputs:
  y: float32[N]
cpp: |
  std::copy_n(x.data(), N, y.data());
  return;
"""
MERGED = CLEAN.replace("x: {type", "x: &x {type").replace('{type: "T[D]", doc: Rows.}', '{<<: *x, type: "T[D]"}')
SAVED = {
    "BOM": CLEAN.encode("utf-8-sig"),
    "two files joined": CLEAN.replace("name: Copy", "\ufeffname: Copy").encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "trailing blanks": CLEAN.replace("\n", "  \t\n").encode(),
    "no last line end": CLEAN.rstrip().encode(),
    "empty documents": f"{CLEAN}---\n# None.\n---\n...\n".encode(),
    "anchors and merge keys": MERGED.encode(),
    "ONNX's dtypes": CLEAN.replace("float32", "float").replace("float64", "DOUBLE").encode(),
    "ONNX's tensor types": CLEAN.replace("float32[", "tensor(float)[").encode(),
    "doubled indentation": CLEAN.replace("\n  ", "\n    ").encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_output_is_the_same_however_a_spec_is_saved(how, tmp_path):
    clean, saved = (write_specs(tmp_path / folder, "saved", CLEAN) for folder in ("clean", "mes spécs"))
    (saved / "ops.yaml").write_bytes(SAVED[how])
    (saved / "._ops.yaml").write_bytes(b"\0\5\26\7")
    assert emit(saved) == emit(clean)


@pytest.mark.slow
def test_output_is_the_same_from_any_folder_and_hash_seed(tmp_path):
    files = emit(SPECS)
    for seed, (folder, specs) in enumerate([(SPECS, "."), (SPECS.parent, "specs/"), (tmp_path, SPECS)]):
        output = tmp_path / str(seed)
        result = opgen_command("generate", specs, "-o", output, cwd=folder, env={"PYTHONHASHSEED": str(seed)})
        assert result.returncode == 0
        assert {path: (output / path).read_bytes().decode() for path in files} == files


def test_one_file_takes_the_nearest_settings(tmp_path, monkeypatch):
    specs = write_specs(tmp_path / "specs", "saved", CLEAN)
    (specs / "deep").mkdir()
    (specs / "ops.yaml").rename(specs / "deep/ops.yaml")
    monkeypatch.chdir(specs / "deep")
    assert emit("ops.yaml") == emit(specs)


def op(math="y = x", more=""):
    lines = "".join(f"  {line}\n" for line in math.split("\n"))
    return f"name: A\ninputs:\n  x: float32[N]\n{more}outputs:\n  y: float32[N]\ncompute: |\n{lines}"


def aliases(first, template):
    levels = (f"a{n + 1}: &a{n + 1} {template.format(', '.join([f'*a{n}'] * 9))}\n" for n in range(30))
    return f"a0: &a0 {first}\n{''.join(levels)}"


def steps(count):
    return "\n".join(["a0 = x", *(f"a{n + 1}=-a{n}*x+x" for n in range(count)), f"y = a{count}"])


OVER_A_LIMIT = {
    "file size": (op() + "#" * limits.FILE_BYTES, "1,048,576 bytes"),
    "alias bomb": (aliases("[x]", "[{}]"), "100,000 values"),
    "merge bomb": (aliases("{k: v}", "{{<<: [{}]}}"), "100,000 values"),
    "long aliased text": (aliases("x" * 900_000, "[{}]"), "100,000 values or 4,194,304 characters"),
    "values": ("doc: [" + "1," * 500_000 + "]", "100,000 values"),
    "nesting": ("doc: " + "[" * 500_000, "64 levels"),
    "block nesting": ("- " * 500_000, "64 levels"),
    "name": (op().replace("name: A", "name: " + "A" * 101), "100 characters"),
    "code size": (op("y = x" + " + x" * 250_000), "50,000 characters"),
    "long sum": (op("y = x" + "+x" * 24_000), "200 levels"),
    "unary chain": (op("y = " + "-" * 40_000 + "x"), "200 levels"),
    "parentheses": (op("y = " + "(" * 20_000 + "x" + ")" * 20_000), "200 levels"),
    "operations": (op(steps(2_000)), "5,000 operations"),
    "formula depth": (op(more="dims:\n  K: N" + " + N" * 100 + "\n"), "50 levels"),
    "chained comparisons": (op(more="require:\n  - " + "0 < (" * 40 + "N" + ") < 9" * 40 + "\n"), "300 terms"),
    "conditions joined": (op(more="require:\n  - N" + " or N" * 9_000 + "\n"), "300 terms"),
    "inputs": (op(more="".join(f"  x{n}: float32\n" for n in range(40_000))), "64 names"),
    "axes": (op(more="  w: float32[" + "1, " * 300_000 + "]\n"), "16 axes"),
    "type combinations": (
        op(more="".join(f"  x{n}: T{n}\n" for n in range(60)))
        + "types:\n"
        + "".join(f"  T{n}: [float32, int32, bool]\n" for n in range(60)),
        "256 type combinations",
    ),
}
WITHIN_THE_LIMITS = {
    "sum": op("y = x" + " + x" * (limits.EXPRESSION_DEPTH - 5)),
    "calls": op("y = " + "exp(" * 190 + "x" + ")" * 190),
    "long chain": op(steps(600)),
    "formula": op(more="require:\n  - N > 0" + " or N > 1" * 70 + "\n"),
}


@pytest.mark.parametrize("what", OVER_A_LIMIT)
def test_a_spec_over_a_limit_is_refused(what, tmp_path):
    text, limit = OVER_A_LIMIT[what]
    message = refusal(write_specs(tmp_path, "large", text))
    assert f"over the limit of {limit}" in message
    assert len(message) < 1000


@pytest.mark.parametrize("what", WITHIN_THE_LIMITS)
def test_a_spec_within_the_limits_is_generated(what, tmp_path):
    assert refusal(write_specs(tmp_path, "large", WITHIN_THE_LIMITS[what])) == ""


SEEDS = [case.files["op.yaml"] for case in read_table("accepted")] + [
    "domain: ai.opgen\n" + re.sub(r"(?s)\nexamples:.*", "\n", path.read_text()) for path in sorted(SPECS.glob("*.yaml"))
]
TOKEN = re.compile(r"\w+|\s+|.")
WORDS = sorted({token for seed in SEEDS for token in TOKEN.findall(seed)}) + [
    *(
        "0",
        "1e999",
        "-1",
        "9223372036854775807",
        "...",
        "&a ",
        "*a",
        "<<: ",
        "\t",
        '"\\0"',
        "---\n",
        "!!str ",
        "? ",
        "é",
    )
]


def mutated(rng):
    text = rng.choice(SEEDS)
    way = rng.choice(["bytes", "lines", "tokens", "own names", "math", "math"])
    if way == "bytes":
        data = bytearray(text.encode(rng.choice(["utf-8", "utf-8", "utf-16"])))
        start = rng.randrange(len(data))
        data[start : start + rng.choice([0, 1, 5, 5000])] = rng.randbytes(rng.randrange(4))
        return bytes(data)
    parts = text.splitlines(keepends=True) if way == "lines" else TOKEN.findall(text)
    first = parts.index("compute") if way == "math" and "compute" in parts else 0
    names = [place for place, part in enumerate(parts) if place > first and part[0].isalnum()] or [0]
    for _ in range(rng.choice([1, 1, 2, 4])):
        if way == "lines":
            parts[rng.randrange(len(parts))] = rng.choice(["", rng.choice(rng.choice(SEEDS).splitlines(True))])
        elif way == "tokens":
            parts[rng.randrange(len(parts))] = rng.choice(WORDS)
        else:
            parts[rng.choice(names)] = rng.choice([parts[rng.choice(names)] or "0"] * 4 + [rng.choice(WORDS)])
    return "".join(parts).encode()


@pytest.mark.parametrize("seed", range(2))
def test_any_bytes_give_success_or_a_diagnostic(seed, tmp_path):
    rng, accepted = random.Random(seed), 0
    for _ in range(700):
        (tmp_path / "op.yaml").write_bytes(data := mutated(rng))
        try:
            message = refusal(tmp_path)
        except Exception as error:
            raise AssertionError(f"a traceback for:\n{data.decode(errors='replace')}") from error
        assert not message or re.match(r".*op\.yaml:\d+:\d+: error: |error: no specs", message), message
        accepted += not message
    assert accepted > 10
