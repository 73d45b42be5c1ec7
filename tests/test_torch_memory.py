"""Tensors whose memory is not what their shape says. A wrong result here is a crash, so the calls run in a child."""

import sys

import numpy as np
import pytest
import torch
from support import ROOT, run, write_specs
from torch._subclasses.fake_tensor import FakeTensorMode

import opgen

AWKWARD = ROOT / "tests" / "awkward"
SIZE = 1 << 18


def shrunk(tensor, size=0):
    tensor.untyped_storage().resize_(size)
    return tensor


def ones(**options):
    return torch.ones(SIZE, **options)


class Hollow(torch.Tensor):
    """A wrapper with no storage, which passes itself on."""

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return super().__torch_dispatch__(function, types, args, kwargs or {})


class Subclass(torch.Tensor):
    pass


FREED, DENSE = "has shape .* but its storage holds", "must be a dense tensor"
TENSORS = {
    "freed": (lambda: shrunk(ones()), FREED),
    "one_element_short": (lambda: shrunk(ones(), 4 * SIZE - 4), FREED),
    "offset": (lambda: shrunk(ones()[SIZE // 2 :], 2 * SIZE), FREED),
    "freed_with_offset": (lambda: shrunk(ones()[8:]), FREED),
    "strided": (lambda: shrunk(ones()[::2], 2 * SIZE), FREED),
    "expanded": (lambda: shrunk(torch.ones(1).expand(SIZE)), FREED),
    "negated": (lambda: shrunk(ones(dtype=torch.complex64).conj().imag), FREED),
    "parameter": (lambda: shrunk(torch.nn.Parameter(ones())), FREED),
    "subclass": (lambda: shrunk(ones().as_subclass(Subclass)), FREED),
    "hollow": (lambda: torch.Tensor._make_wrapper_subclass(Hollow, [SIZE]), FREED),
    "sparse": (lambda: torch.ones(4).to_sparse(), DENSE),
    "compressed": (lambda: torch.eye(4).to_sparse_csr(), DENSE),
    "mkldnn": (lambda: torch.ones(4).to_mkldnn(), DENSE),
    "nested": (lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), DENSE),
    "jagged": (lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged), DENSE),
}


def under(context, function, *arguments):
    with context:
        return function(*arguments)


def freed_before_backward(ops, free):
    x, gradient = ones(dtype=torch.float64, requires_grad=True), ones(dtype=torch.float64)
    y = ops.entropy(x)
    shrunk({"input": x, "gradient": gradient}[free])
    y.backward(gradient)


def faulty_calls(ops):
    """Each name, with the call and the message that it must raise."""
    one, learnt = torch.tensor(1.0), torch.tensor(1.0, requires_grad=True)
    routes = {
        "plain": (lambda x: ops.floor(one, x), "Floor: input 'low'"),
        "with_gradient": (lambda x: ops.floor(learnt, x), "Floor: input 'low'"),
        "inference": (lambda x: under(torch.inference_mode(), ops.floor, one, x), "Floor: input 'low'"),
        "in_place": (lambda x: ops.floor_(x, one), "Floor: input 'x'"),
        "variadic": (lambda x: ops.join(None, torch.ones(2), x), r"Join: input 'parts\[1\]'"),
    }
    calls = {
        f"{kind}-{route}": (lambda call=call, make=make: call(make()), f"{subject} {fault}")
        for kind, (make, fault) in TENSORS.items()
        for route, (call, subject) in routes.items()
    }

    def freed(**options):
        return shrunk(ones(**options))

    def number():
        return shrunk(torch.tensor(2))

    others = {
        "registered_op": (lambda: torch.ops.awkward.shrink(freed()), "input 'x'"),
        "registered_op_negated": (lambda: torch.ops.awkward.shrink(TENSORS["negated"][0]()), "input 'x'"),
        "autocast": (lambda: under(torch.autocast("cpu"), ops.shrink, freed(dtype=torch.bfloat16)), "input 'x'"),
        "in_place_with_gradient": (lambda: ops.floor_(ones(requires_grad=True) * 1, freed()), "input 'low'"),
        "vmap": (lambda: torch.vmap(ops.shrink)(shrunk(torch.ones(2, SIZE))), "input 'x'"),
        "functional": (lambda: torch.func.functionalize(ops.shrink)(freed()), "input 'x'"),
        "saved": (lambda: freed_before_backward(ops, "input"), "input 'x', saved for the backward pass,"),
        "gradient": (lambda: freed_before_backward(ops, "gradient"), "the gradient of output 'y'"),
        "tensor_attribute": (lambda: ops.echo(one, table=freed()), "attribute 'table'"),
        "tensor_attribute_item": (lambda: ops.echo(one, table=[[number()]]), "attribute 'table'"),
        "number_attribute": (lambda: ops.echo(one, whole=number()), "attribute 'whole'"),
        "number_attribute_with_gradient": (lambda: ops.echo(learnt, real=number()), "attribute 'real'"),
        "list_attribute": (lambda: ops.echo(one, wholes=[1, number()]), "attribute 'wholes'"),
    }
    return calls | {name: (call, f"{subject} {FREED}") for name, (call, subject) in others.items()}


def test_a_tensor_that_cannot_be_read_is_refused_by_name():
    opgen.load(AWKWARD)
    result = run([sys.executable, __file__])
    assert (result.returncode, result.stdout.splitlines()[-1:]) == (0, ["done"]), result.stdout[-500:] + result.stderr


@pytest.fixture(scope="module")
def awkward():
    return opgen.load(AWKWARD).torch


def test_memory_that_is_just_enough_or_is_back_is_read(awkward):
    x = torch.arange(10.0)
    assert awkward.shrink(shrunk(x[1::4][:2], 24), lambd=0).tolist() == [1, 5]
    assert awkward.shrink(shrunk(x[:0])).shape == (0,)
    assert awkward.shrink(shrunk(x, 40).fill_(4)).tolist() == [4] * 10


def test_tensors_that_hold_no_values_of_their_own_still_work(awkward):
    assert awkward.floor(torch._efficientzerotensor(3), torch.tensor(-1.0)).tolist() == [0, 0, 0]
    x = torch.tensor([1.0, -5, 7])
    assert awkward.floor(torch._neg_view(x), torch._efficientzerotensor(3)).tolist() == [0, 5, 0]
    assert torch.func.functionalize(awkward.shrink)(x).tolist() == [0, -5, 7]
    assert awkward.shrink(FakeTensorMode().from_tensor(x)).shape == (3,)


def test_the_kernel_gets_aligned_data_and_bools_that_are_0_or_1(tmp_path):
    spec = """
        name: Inspect
        inputs: {x: "float64[N]", mask: "bool[N]"}
        outputs: {y: "float64[N]", misalignment: "int64[]"}
        cpp: |
          for (int64_t i = 0; i < N; ++i) y(i) = x(i) * reinterpret_cast<const uint8_t*>(mask.data())[i];
          misalignment.data()[0] = reinterpret_cast<uintptr_t>(x.data()) % alignof(double);
    """
    x = torch.frombuffer(bytearray(b"\0" + np.arange(1.0, 5).tobytes()), dtype=torch.float64, offset=1)
    mask = torch.tensor([0, 1, 2, 255], dtype=torch.uint8).view(torch.bool)
    y, misalignment = opgen.load(write_specs(tmp_path, "raw_memory", spec)).torch.inspect(x, mask)
    assert (y.tolist(), misalignment.item()) == ([0, 2, 3, 4], 0)


if __name__ == "__main__":
    for name, (call, message) in faulty_calls(opgen.load(AWKWARD).torch).items():
        print(name, flush=True)
        with pytest.raises(RuntimeError, match=message):
            call()
    print("done")
