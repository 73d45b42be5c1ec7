"""What holds in torch for every op of the catalogue."""

import pytest
import torch
from support import run_op
from torch_cases import (
    CASES,
    COMPUTE,
    OTHER_SIZES,
    Calls,
    allow_dynamic_outputs,
    as_tuple,
    assert_equal,
    dynamic_shapes,
)

DIFFERENTIABLE = [name for name in COMPUTE if name != "block_quantize"] + ["segment_sum"]


@pytest.fixture(autouse=True)
def float64_gradients_in_torch_ops(ops, monkeypatch):
    """Their kernels would take minutes to build. test_compiled_gradients.py holds the float32 ones to the same ops."""
    training = type(ops.torch._registration.ops["rms_norm"]._training)
    stages = training.stages

    def unless_float64(self, signature, *arguments):
        return None if signature.float_type == "float64" else stages(self, signature, *arguments)

    monkeypatch.setattr(training, "stages", unless_float64)


def with_gradients(tensors):
    return [each.requires_grad_() if each is not None and each.is_floating_point() else each for each in tensors]


def opcheck(ops, name, gradients):
    inputs = with_gradients(CASES[name].inputs()) if gradients else CASES[name].inputs()
    torch.library.opcheck(ops.torch._registration.ops[name].overload, tuple(inputs), CASES[name].attributes)


def pretend_on_gpu(ops, name, monkeypatch):
    torch_op = ops.torch._registration.ops[name]
    monkeypatch.setattr(torch_op, "_kernels", {})
    monkeypatch.setattr(torch_op, "device_of", lambda inputs: torch.device("cuda"))


def test_every_op_has_a_case(ops):
    assert {op.function_name for op in ops._PACKAGE.ops} - set(CASES) == {"string_upper"}
    assert not hasattr(ops.torch, "string_upper")


@pytest.mark.parametrize("name", CASES)
def test_values_equal_those_of_onnx_runtime(ops, name):
    inputs, attributes = CASES[name].inputs(), CASES[name].attributes
    arrays = [None if each is None else each.numpy() for each in inputs]
    strided = [None if each is None else torch.stack([each, each], -1)[..., 1] for each in inputs]
    outputs = as_tuple(getattr(ops.torch, name)(*strided, **attributes))
    expected = run_op(ops, name, *arrays, output_count=len(outputs), **attributes)
    assert_equal(expected if len(outputs) > 1 else [expected], outputs)


@pytest.mark.parametrize("name", CASES)
def test_opcheck(ops, name):
    # Tracing a backward pass takes seconds, so slow_torch_opcheck.py does that for the rest.
    opcheck(ops, name, gradients=name in ("rms_norm", "embedding_bag", "segment_sum", "linear_cross_entropy"))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradcheck(ops, name):
    case = CASES[name]
    inputs = with_gradients(case.inputs({"b": 2, "n": 3}, torch.float64))

    def call(*tensors):
        return getattr(ops.torch, name)(*tensors, **case.attributes)

    assert torch.autograd.gradcheck(call, inputs)
    assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_func_grad_and_its_vmap_give_autograds_gradients(ops, name):
    inputs = CASES[name].inputs({"b": 2, "n": 3}, torch.float64)
    floats = tuple(at for at, each in enumerate(inputs) if each is not None and each.is_floating_point())

    def loss(*tensors):
        return sum(each.sin().sum() for each in as_tuple(getattr(ops.torch, name)(*tensors, **CASES[name].attributes)))

    def by_autograd(first):
        leaves = with_gradients([None if each is None else each.clone() for each in (first, *inputs[1:])])
        return torch.autograd.grad(loss(*leaves), [leaves[at] for at in floats])

    gradient, firsts = torch.func.grad(loss, floats), torch.stack([inputs[0], inputs[0] * 0.75])
    torch.testing.assert_close(gradient(*inputs), by_autograd(inputs[0]))
    each_row = torch.vmap(lambda first: gradient(first, *inputs[1:]))(firsts)
    torch.testing.assert_close(each_row, tuple(map(torch.stack, zip(*map(by_autograd, firsts), strict=True))))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("empty", ["b", "n"])
def test_gradients_of_empty_inputs(ops, name, empty):
    inputs = with_gradients(CASES[name].inputs({"b": 2, "n": 3, empty: 0}))
    outputs = as_tuple(getattr(ops.torch, name)(*inputs, **CASES[name].attributes))
    sum(output.sum() for output in outputs).backward()
    assert all(each.grad.isfinite().all() for each in inputs if each is not None and each.requires_grad)


@pytest.mark.parametrize("name", COMPUTE)
def test_math_for_other_devices_matches_the_kernel(ops, name, monkeypatch):
    inputs, attributes = CASES[name].inputs(), CASES[name].attributes
    expected = getattr(ops.torch, name)(*inputs, **attributes)
    pretend_on_gpu(ops, name, monkeypatch)
    torch.testing.assert_close(getattr(ops.torch, name)(*inputs, **attributes), expected)
    assert not ops.torch._registration.ops[name]._kernels


def test_a_cpp_body_says_that_it_needs_the_cpu(ops, monkeypatch):
    pretend_on_gpu(ops, "segment_sum", monkeypatch)
    with pytest.raises(RuntimeError, match="SegmentSum has a C.. body, which runs on the CPU only"):
        ops.torch.segment_sum(*CASES["segment_sum"].inputs())


@allow_dynamic_outputs
def test_compile_traces_every_op_once_for_all_sizes(ops):
    module = Calls(ops, CASES)
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, sizes in (("default", {"b": 11, "n": 13}), ("fail_on_recompile", {"b": 17, "n": 10})):
        inputs = module.inputs(sizes)
        with torch.compiler.set_stance(stance):
            found = compiled(inputs)
        torch.testing.assert_close(found, module(inputs), rtol=0, atol=0)


def test_compiled_gradient_of_a_scan_serves_every_length(ops):
    compiled = torch.compile(ops.torch.selective_scan, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, steps in (("default", 7), ("fail_on_recompile", 12)):
        inputs = with_gradients(CASES["selective_scan"].inputs({"b": 5, "n": steps}))
        leaves = [each for each in inputs if each is not None]
        with torch.compiler.set_stance(stance):
            found = torch.autograd.grad(compiled(*inputs)[0].square().sum(), leaves)
        expected = torch.autograd.grad(ops.torch.selective_scan(*inputs)[0].square().sum(), leaves)
        torch.testing.assert_close(found, expected)


def test_strict_torch_export_keeps_sizes_dynamic(ops):
    module = Calls(ops, CASES)
    shapes = dynamic_shapes(module.dynamic_axes())
    program = torch.export.export(module, (module.inputs(),), dynamic_shapes=shapes, strict=True)
    inputs = module.inputs(OTHER_SIZES)
    torch.testing.assert_close(program.module()(inputs), module(inputs), rtol=0, atol=0)


def test_scanning_in_halves_equals_scanning_once(ops):
    u, delta, A, B, C, _, state = with_gradients(CASES["selective_scan"].inputs({"b": 2, "n": 9}, torch.float64))

    def scan(steps, start):
        return ops.torch.selective_scan(u[:, steps], delta[:, steps], A, B[:, steps], C[:, steps], None, start)

    def with_their_gradients(y, final):
        return y, final, torch.autograd.grad(y.square().sum() + final.sum(), [u, delta, A, B, C, state])

    for cut in (0, 4, 9):
        first, middle = scan(slice(cut), state)
        second, final = scan(slice(cut, None), middle)
        torch.testing.assert_close(
            with_their_gradients(torch.cat([first, second], 1), final), with_their_gradients(*scan(slice(None), state))
        )
