"""What only a GPU can show: order on a stream, capture in a graph, a late fault, and offsets past 32 bits."""

import torch
from support import ROOT

import opgen


def follows_its_stream(ops):
    x = torch.zeros(1 << 20, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        total = ops.total(x.fill_(1))
        assert not torch.cuda.current_stream().query(), "the call waited"
        assert total.item() == 1 << 20


def runs_in_a_graph(ops):
    """Capture fails on any copy to the host, and on any wait."""
    x, weight = (torch.randn(*shape, device="cuda", requires_grad=True) for shape in [(64, 512), (512,)])
    ids = torch.arange(64, device="cuda")

    def step():
        return torch.autograd.grad(ops.pick(ops.normalise(x, weight), ids).square().sum(), (x, weight))

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda.synchronize()
        step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            captured = step()
        x.detach().normal_()
        graph.replay()
        torch.testing.assert_close(captured, step())


def reports_a_bad_index(ops):
    table = torch.ones(3, 4, device="cuda")
    ops.pick(table, torch.tensor([1 << 40], device="cuda"))
    torch.cuda.synchronize()
    try:
        ops.total(table[0])
    except RuntimeError as error:
        assert "Pick: index 1099511627776 is outside axis V" in str(error)
    else:
        raise AssertionError("the fault was not reported")


def reaches_past_32_bits(ops):
    x = torch.ones((1 << 21) + 1, 1024, dtype=torch.float16, device="cuda")
    x[-1] = -1
    y = ops.normalise(x, x[0])
    assert y[-1].max() < -0.99 and y[:-1].min() > 0.99


if __name__ == "__main__":
    loaded = opgen.load(ROOT / "tests" / "cuda", isa="native", cuda=True).torch
    for check in (follows_its_stream, runs_in_a_graph, reports_a_bad_index, reaches_past_32_bits):
        check(loaded)
        print(f"ok      {check.__name__}")
