"""`def` in `compute` and in opgen.yaml, and the library's functions."""

import textwrap

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from spec_cases import refusal
from support import opgen_command, run_op, write_specs

import opgen
from opgen.analysis import analyse
from opgen.emit.docs import doc_files

HEAD = """name: Op
inputs: {x: "float32[..., N, D]", pair: "float32[N, 2]", at: "int64[N]"}
attributes: {mode: {type: string, default: a}, n: {type: int, default: 2}, pads: {type: ints, default: [1, 2]}}
outputs: {y: "float32[..., N, D]"}
compute: |
"""


def project(folder, math, functions=""):
    write_specs(folder, "functions", HEAD + textwrap.indent(textwrap.dedent(math).strip(), "  ") + "\n")
    if functions:
        with (folder / "opgen.yaml").open("a") as file:
            file.write("functions: |\n" + textwrap.indent(functions, "  ") + "\n")
    return folder


def graph(folder, math, functions=""):
    return analyse(project(folder, math, functions)).programs[0].typings[0].outputs


SAME = {
    "a value and an axis": ("def f(v, A):\n    return v - mean(v, A)\ny = f(x * 2, D)", "y = x * 2 - mean(x * 2, D)"),
    "an axis as a size and an index": ("def f(A):\n    return index(A) / A\ny = f(D)", "y = index(D) / D"),
    "an axis as a keyword": (
        "def f(v, A, i, other):\n    return take(v, A=i, fill=other)\ny = f(x, D, at, 0)",
        "y = take(x, D=at, fill=0)",
    ),
    "the batch": ("def f(v, A):\n    return sum(v, A)\ny = f(x, ...)", "y = sum(x, ...)"),
    "several axes": ("def f(v, *axes):\n    return max(v, *axes)\ny = f(x, N, D)", "y = max(x, N, D)"),
    "several values": (
        "def f(*parts):\n    return stack(*parts)\ny = sum(f(x, at, 1), 3)",
        "y = sum(stack(x, at, 1), 3)",
    ),
    "a fixed size": (
        "def f(v, k):\n    a, b = unstack(v, k)\n    return b, a\np, q = f(pair, 2)\ny = p - q",
        "q, p = unstack(pair, 2)\ny = p - q",
    ),
    "a string attribute": (
        'def f(v, m):\n    return v if m == "a" else -v\ny = f(x, mode)',
        'y = x if mode == "a" else -x',
    ),
    "a test": (
        "def f(v, t):\n    return v if t else -v\ny = f(x, n > 1 and not pads[0])",
        "y = x if n > 1 and not pads[0] else -x",
    ),
    "a list attribute": ("def f(p):\n    return p[1]\ny = x + f(pads)", "y = x + pads[1]"),
    "a dtype": (
        "def f(v, t):\n    return cast(cast(v, t), float16)\ny = f(x, int8)",
        "y = cast(cast(x, int8), float16)",
    ),
    "a parameter with a dtype's name": (
        "def f(v, half):\n    return cast(v, half)\ny = f(x, int8)",
        "y = cast(x, int8)",
    ),
    "keywords and defaults": ("def f(v, k=-2):\n    return v ** k\ny = f(v=x)", "y = x ** -2"),
    "the op's names, for other things": (
        "def f(D, x):\n    y = D * index(x)\n    return y\ny = f(x, D)",
        "y = x * index(D)",
    ),
    "passing on": (
        "def f(v, A):\n    return take(v, A=0)\ndef g(v, B):\n    return f(v, A=B)\ny = g(x, D)",
        "y = take(x, D=0)",
    ),
    "hiding": (
        'def relu(v):\n    "Not the usual one."\n    return -v\ndef exp(v):\n    return v\ny = relu(exp(silu(x)))',
        "y = -(x * sigmoid(x))",
    ),
    "a value with a function's name": (
        "softmax = softmax(x, D)\ny = softmax",
        "e = exp(x - max(x, D, initial=-inf))\ny = e * (1 / sum(e, D))",
    ),
}


@pytest.mark.parametrize("what", SAME)
def test_a_call_means_its_body_written_out(what, tmp_path):
    called, written = SAME[what]
    assert graph(tmp_path, called) == graph(tmp_path, written)


def test_the_projects_functions_serve_every_op_and_may_be_hidden(tmp_path):
    shared = "def twice(v):\n    return 2 * v\ndef more(v):\n    return twice(relu(v))"
    hidden = "def twice(v):\n    return -v\ny = twice(more(x))"
    assert graph(tmp_path, hidden, shared) == graph(tmp_path, "y = -(2 * where(x <= 0, 0, x))")


def test_an_ops_page_shows_the_shared_functions_that_it_calls(tmp_path):
    called = "def twice(v):\n    return 2 * v\n\ndef more(v):\n    return twice(relu(v))"
    library = analyse(project(tmp_path, "y = more(x)", f"def unused(v):\n    return v\n{called}"))
    assert f"`opgen.yaml`:\n\n```python\n{called}\n```" in doc_files(library)["docs/ops/op.md"]


def test_diff_sees_a_change_in_a_shared_function(tmp_path):
    old, new = (project(tmp_path / f"by{k}", "y = f(x)", f"def f(v):\n    return {k} * v") for k in (2, 3))
    assert "warning" in opgen_command("diff", old, new).stdout


MISTAKES = {
    "def f(v):\n    return f(v)\ny = f(x)": ("7:14", "`f` calls itself"),
    "def f(v):\n    return g(v)\ndef g(v):\n    return f(v)\ny = g(x)": ("7:14", "move its `def` above"),
    "def f(v):\n    return v\ny = f(x, D)": ("8:7", "too many positional arguments\n"),
    "y = softmax(x)": ("6:7", "the form is `softmax(x, A, *more)`"),
    "y = softmax(x, dim=-1)": ("6:18", "there is no `dim=`"),
    "y = softmax(x, -1)": ("6:7", "axes are named, not numbered"),
    "def f(v, A):\n    return sum(v, A)\ny = f(x, at)": ("7:21", "`A` is not an axis"),
    "def f(v):\n    return sum(v, D)\ny = x": ("7:21", "a function sees nothing of the op"),
    "def f(v):\n    return take(v, D=0)\ny = f(x)": ("7:22", "`D` is not an axis"),
    "def f(mode):\n    return 1 if mode else 2\ny = f(x)": ("7:19", "only an attribute can stand here"),
    "def f(v):\n    h = v\ny = f(x)": ("7:7", "must end by returning a value"),
    "def f(v):\n    v = v + 1\n    return v\ny = f(x)": ("7:7", "`v` already has a value"),
    "def f(v):\n    return v, v\ny = f(x)": ("8:7", "gives several values"),
    "def f(v):\n    return v, v\ny, a, b = f(x)": ("8:13", "gives 2 values, but 3 names"),
    "def f(v):\n    return v\ndef f(v):\n    return v\ny = f(x)": ("8:3", "already defined, on line 6"),
    "def f(v: float):\n    return v\ny = f(x)": ("6:3", "plain parameters only"),
    "def f(v, k=n):\n    return v\ny = f(x)": ("6:14", "a default is a literal"),
    "def f(v)\n    return v\ny = f(x)": ("6:11", "does not parse"),
}


@pytest.mark.parametrize("math", MISTAKES)
def test_a_mistake_gets_one_error_with_its_place(math, tmp_path):
    place, text = MISTAKES[math]
    message = refusal(project(tmp_path, math))
    assert f"ops.yaml:{place}: error" in message and text in message, message
    assert message.count("error:") == 1 and "trailing `_`" not in message


def test_an_error_in_a_function_shows_its_line_and_the_calls(tmp_path):
    message = refusal(project(tmp_path, "y = f(at, D)", "def f(v, A):\n    return sum(v, A)"))
    assert "opgen.yaml:5:21: error: this value has no axis `D`" in message and "return sum(v, A)" in message
    assert "ops.yaml:6:7: note: in this call" in message and "y = f(at, D)" in message


def chain(count, body):
    steps = (f"def f{step + 1}(v):\n    return {body.replace('f', f'f{step}')}\n" for step in range(count))
    return "def f0(v):\n    return v + 1\n" + "".join(steps) + f"y = f{count}(x)"


@pytest.mark.parametrize(
    ("math", "error"),
    [
        (chain(40, "f(v) + f(v)"), ""),
        (chain(40, "f(f(v))"), "over the limit of 100,000 terms"),
        (chain(40, "f(v + 1) * f(v * 2)"), "over the limit of 100,000 terms"),
        (chain(500, "f(v)"), "over the limit of 200 levels"),
        (chain(3, "-" * 150 + "f(v)"), "over the limit of 200 levels"),
    ],
    ids=["shared", "nested", "distinct", "deep calls", "deep bodies"],
)
def test_runaway_calls_end(math, error, tmp_path):
    result = opgen_command("generate", project(tmp_path, math), "-o", tmp_path / "generated", timeout=60)
    assert result.returncode == bool(error) and error in result.stderr


LIBRARY = {
    "relu(x)": F.relu,
    "silu(x)": F.silu,
    "gelu(x)": F.gelu,
    "x * isinf(x) + isfinite(x)": lambda x: x * x.isinf() + x.isfinite(),
    "softmax(x, D)": lambda x: x.softmax(1),
    "softmax(x, N, D)": lambda x: x.flatten().softmax(0).view_as(x),
    "log_softmax(x, N)": lambda x: x.log_softmax(0),
    "var(x, D)": lambda x: x.var(1, correction=0, keepdim=True).expand_as(x),
    "cumprod(x, N)": lambda x: x.cumprod(0),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    signature = "types: {T: [float32, float64]}\ninputs: {x: 'T[N, D]'}\noutputs: {y: 'T[N, D]'}\n"
    text = "---\n".join(f"name: Op{at}\n{signature}compute: y = {math}\n" for at, math in enumerate(LIBRARY))
    return opgen.load(write_specs(tmp_path_factory.mktemp("library"), "library_functions", text), isa="native")


@pytest.mark.parametrize(("position", "math"), list(enumerate(LIBRARY)))
def test_the_library_agrees_with_torch(library, position, math):
    torch.manual_seed(0)
    plain = torch.randn(3, 37, dtype=torch.float64)
    extreme = plain.clone()
    extreme[0, :2], extreme[1, 5] = torch.tensor([-torch.inf, 300]), torch.nan
    for x in (plain.float(), plain.float() + 1000, extreme.float()):
        wanted = LIBRARY[math](x.double())
        np.testing.assert_allclose(run_op(library, f"op{position}", x.numpy()), wanted, 2e-5, 1e-6)
        np.testing.assert_allclose(getattr(library.reference, f"op{position}")(x.numpy()), wanted, 2e-5, 1e-6)
    function = getattr(library.torch, f"op{position}")
    assert torch.autograd.gradcheck(function, plain[:, :4].clone().requires_grad_())
    assert torch.autograd.gradgradcheck(function, plain[:, :4].clone().requires_grad_())


def test_relu_has_no_gradient_at_zero(library):
    x = torch.tensor([[-1.0, -0.0, 0.0, 2.0]], requires_grad=True)
    for in_torch_ops in (False, True):
        [gradient] = torch.autograd.grad(library.torch.op0(x).sum(), x, create_graph=in_torch_ops)
        assert gradient.tolist() == [[0, 0, 0, 1]]
