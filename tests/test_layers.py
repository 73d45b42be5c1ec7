"""Layers that no op of the catalogue resembles: their gradients against plain torch, and how those are scheduled."""

import pytest
import torch
from compiling import small
from layer_cases import INPUTS, LAYERS, ORACLES, normal
from test_compiled_gradients import forbid_torch_ops

import opgen
from opgen.analysis import analyse
from opgen.gradient.stages import backwards_of
from opgen.loops.statements import Declare, Multiply, descend
from opgen.passes.pipeline import schedule
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Pointwise, Reduce
from opgen.targets.cpu import CPU


@pytest.fixture(scope="module")
def layers():
    return opgen.load(LAYERS, isa="native")


def results(function, inputs, wanted, upstream):
    leaves = [each.detach().requires_grad_(at in wanted) for at, each in enumerate(inputs)]
    output = function(*leaves)
    return [output, *torch.autograd.grad(output, [leaves[at] for at in wanted], upstream.to(output.dtype))]


def check(function, oracle, inputs, wanted):
    wide = [each.double() if each.is_floating_point() else each for each in inputs]
    upstream = torch.randn(oracle(*wide).shape)
    expected = results(oracle, wide, wanted, upstream)
    # The first step builds the kernels, the second saves for them, and the third replays that.
    for _ in range(3):
        for ours, theirs in zip(results(function, inputs, wanted, upstream), expected, strict=True):
            tolerance = 1e-3 if ours.dtype == torch.float16 else 2e-5
            largest = float(theirs.detach().abs().max()) if theirs.numel() else 0
            torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=tolerance * max(largest, 1))


@pytest.mark.parametrize("name", ORACLES)
def test_all_the_gradients_and_each_alone_agree_with_float64(layers, name, monkeypatch):
    forbid_torch_ops(layers, name, monkeypatch)
    torch.manual_seed(0)
    for inputs in INPUTS[name]():
        floats = [at for at, each in enumerate(inputs) if each.is_floating_point()]
        for wanted in [floats, *([at] for at in floats)]:
            check(getattr(layers.torch, name), ORACLES[name], inputs, wanted)


def test_a_zero_gradient_hides_an_infinite_neighbour(layers):
    table, ids, upstream = normal(6, 16), torch.tensor([[0, 1, 2, 3, 4, -1]]), torch.ones(1, 16)
    upstream[0, 3] = 0
    [_, clean] = results(layers.torch.bag, [table, ids, torch.ones(1, 6)], [2], upstream)
    table[2, 3] = torch.inf
    torch.testing.assert_close(results(layers.torch.bag, [table, ids, torch.ones(1, 6)], [2], upstream)[1], clean)


def test_ties_in_a_pooling_share_its_gradient(layers):
    def pooled(x):
        padded = torch.nn.functional.pad(x, (0, 0, 1, 1, 1, 1), value=-torch.inf)
        return padded.unfold(0, 3, 2).unfold(1, 3, 2).amax((3, 4))

    torch.manual_seed(0)
    check(layers.torch.pooled_last, pooled, [normal(7, 10, 37).round()], [0])


def test_a_neighbour_that_does_not_exist_is_an_error(layers):
    with pytest.raises(RuntimeError, match=r"index 9 is .* M"):
        layers.torch.neighbours(normal(1, 2, 16), normal(9, 2, 16).half(), torch.arange(1, 10).view(1, 3, 3))


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(("wanted", "is_kept"), [([0, 1, 2, 3], True), ([0, 1, 2], False)])
def test_scores_are_kept_only_for_a_bias_that_needs_a_gradient(layers, wanted, is_kept, is_compiled):
    inputs, function, sizes = INPUTS["biased"]()[0], layers.torch.biased, []
    if is_compiled:
        torch.compiler.reset()
        function = torch.compile(lambda *each: layers.torch.biased(*each), fullgraph=True, backend="aot_eager")
    check(function, ORACLES["biased"], inputs, wanted)
    with torch.autograd.graph.saved_tensors_hooks(lambda each: sizes.append(each.numel()) or each, lambda each: each):
        function(*(each.requires_grad_(at in wanted) for at, each in enumerate(inputs)))
    assert (9 * 100 * 70 in sizes) == is_kept


def statements_of(name):
    """Of each stage's last version, in the plan that keeps the most."""
    [backward] = backwards_of(*(each for each in analyse(LAYERS).programs if each.op.name == name))
    stages = backward.programs[len(backward.plan.stages) :] or backward.programs
    return [each for stage in stages for each in descend(schedule(stage.op, stage.typings[0], CPU)[-1].body)]


@pytest.mark.parametrize(("name", "count"), [("Gated", 9), ("Biased", 6), ("LateInteraction", 3), ("Sloped", 7)])
def test_no_product_is_made_more_often_than_it_must_be(name, count):
    assert sum(isinstance(each, Multiply) for each in statements_of(name)) == count


@pytest.mark.parametrize(("rows", "is_across"), [(2, False), (15, False), (16, True)])
def test_lanes_run_across_groups_only_if_each_has_many_pixels(rows, is_across):
    program = small("x: C, P*I, Q*J", "C, P, Q", "y = mean(x, I, J)", f"dims: {{I: {rows}, J: 2}}")
    axes = [axis.name for version in schedule(program.op, program.typings[0], CPU) for axis in version.space.axes]
    assert ("Q*J run" in axes) == is_across


def test_a_costly_left_operand_is_stored_once():
    program = small("x: N, I; c: O, I, G", "N, O", "y = sum(exp(x * index(G)) * c, I, G)")
    statements = descend(schedule(program.op, program.typings[0], CPU)[-1].body)
    assert sum("G" in each.buffer.axes for each in statements if isinstance(each, Declare)) == 1


def test_additive_attention_never_stores_all_its_scores():
    buffers = [each.buffer for each in statements_of("Additive") if isinstance(each, Declare)]
    assert buffers
    assert not any({"L block", "M block"} <= set(each.axes) for each in buffers)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_a_small_correlation_matrix_is_kept_however_it_is_reduced(reduction):
    [backward] = backwards_of(small("a: N, I; b: N, J", "y: float32[]", f"y = sum({reduction}(a * b, N) ** 2, I, J)"))
    assert ("I", "J") in [each.axes for each in backward.plan.roomy.kept.values()]


def test_no_stage_sets_a_product_that_it_makes_against_its_maximum():
    math = "y = sum(max(abs(sum(sum(x * up, D) * down, F)), O), N)"
    [backward] = backwards_of(small("x: N, D; up: F, D; down: O, F", "y: float32[]", math))
    values = walk(value for stage in backward.programs for value in stage.typings[0].outputs.values())
    tests = [each for each in values if isinstance(each, Pointwise) and each.function == "equal"]
    ties = [each for each in tests if isinstance(each.operands[1], Reduce) and each.operands[1].how == "max"]
    assert ties
    assert not any(isinstance(each, Reduce) for each in walk(tie.operands[0] for tie in ties))
