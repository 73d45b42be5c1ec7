"""Ops in scripted code, whose graph has no types, through the TorchScript exporter."""

import pytest
import torch
from support import write_specs
from torch_cases import assert_equal, run

import opgen

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning")

SPECS = """
    name: Twofold
    types: {T: [float32, float64]}
    inputs: {x: "T[...]"}
    outputs: {y: "T[...]"}
    compute: y = 2 * x
    ---
    name: Halve
    inputs:
      x: float32[N, D*2]
      scale: {type: "float32[]", default: 1}
    attributes:
      shift: {type: float, default: 0}
      flip: {type: bool, default: false}
    outputs: {y: "float32[N, D]", best: "int64[N]"}
    compute: |
      y = sum(x, 2) * scale * (-1 if flip else 1) + shift
      best = argmax(y, D)
"""
both_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    ops = opgen.load(write_specs(tmp_path_factory.mktemp("scripted"), "scripted", SPECS), isa="native")
    assert ops.torch
    return ops


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Branching(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x) + 1 if x.size(0) > 1 else self.inner(x)


def example(rows, dtype=torch.float32):
    return torch.arange(rows * 8, dtype=dtype).reshape(rows, 8) / 4


def check(ops, module, path, dtype=torch.float32):
    options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    ops.torch.export(module, (example(2, dtype),), path / "model.onnx", **options)
    session = ops.session(path / "model.onnx")
    for rows in (1, 2, 3):
        assert_equal(run(session, [example(rows, dtype)]), module(example(rows, dtype)))


@both_dtypes
def test_a_traced_module_in_a_scripted_one(scripted, tmp_path, dtype):
    inner = torch.jit.trace(Wrapper(scripted.torch.twofold), example(2, dtype))
    check(scripted, torch.jit.script(Branching(inner)), tmp_path, dtype)


def looping(x):
    for _ in range(x.size(0)):
        x = torch.ops.scripted.twofold(x) + 1
    return x


def branching_in_a_loop(x):
    while bool(x.sum() < 100):
        x = torch.ops.scripted.twofold(x) if x.size(0) > 1 else torch.ops.scripted.twofold(x + 1)
    return torch.ops.scripted.twofold(x) / 4


def collecting(x):
    rows = []
    for k in range(x.size(0)):
        rows.append(torch.ops.scripted.twofold(x[k]))
    return torch.ops.scripted.twofold(torch.stack(rows)) + 1


def reading_the_shape(x):
    y = torch.ops.scripted.twofold(x)
    return y.transpose(0, -1).flatten() * y.dim() + y.size(-1)


def shrinking(x):
    for _ in range(x.size(0)):
        x = torch.ops.scripted.halve(x)[0]
        x = x + x.size(1)
    return x


def with_attributes(x):
    y, best = torch.ops.scripted.halve(x, x.max(), shift=0.5, flip=1)
    return y + 1, best + 1, torch.ops.scripted.halve(x, None, 2.0)[0]


def ways(function):
    compiled = torch.jit.script(function)
    return compiled, Wrapper(compiled), torch.jit.script(Wrapper(compiled))


@both_dtypes
@pytest.mark.parametrize("function", [looping, branching_in_a_loop, collecting, reading_the_shape])
def test_a_script_keeps_the_dtype(scripted, tmp_path, function, dtype):
    for module in ways(function):
        check(scripted, module, tmp_path, dtype)


@pytest.mark.parametrize("function", [shrinking, with_attributes])
def test_a_script_with_attributes_and_other_shapes(scripted, tmp_path, function):
    for module in ways(function):
        check(scripted, module, tmp_path)


def computing_an_attribute(x):
    return torch.ops.scripted.halve(x, shift=float(x.sum()))


def test_a_computed_attribute_is_refused(scripted, tmp_path):
    with pytest.raises(RuntimeError, match="Halve: cannot export `shift`: it is computed"):
        check(scripted, torch.jit.script(computing_an_attribute), tmp_path)
