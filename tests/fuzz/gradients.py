"""Compares the compiled gradients of drawn programs with the same gradients in torch's own ops.

Those are written apart from the compiler, and the tests compare them with autograd and with finite differences.
"""

import numpy as np
import torch

from opgen.runtime.python.model.dtypes import dtype_name

# Of the dtype's own rounding. Sums in another order differ by this much of their largest terms.
_ROUNDINGS = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-4, "float64": 1e-9}
_NUDGES = 6


def _tensor(array):
    """Without huge finite values, which would scale a rounding error past any tolerance."""
    is_bfloat16 = dtype_name(array) == "bfloat16"
    tensor = torch.tensor(array.astype(np.float32)).bfloat16() if is_bfloat16 else torch.tensor(array)
    return torch.where(tensor.isfinite(), tensor.clamp(-8, 8), tensor) if tensor.is_floating_point() else tensor


def problem_with(ops, program, case, device):
    """What is wrong, or None, and how many elements were compared."""
    owner = ops.torch._registration.ops[program.function]
    inputs = [None if each is None else _tensor(each).to(device) for each in case.inputs]
    attributes = [case.attributes.get(each.name) for each in owner.op.attributes]
    try:
        kernel = owner.kernel_for(inputs, (*inputs, *attributes))
        plain = kernel(inputs)
    except RuntimeError:
        return None, 0
    training, generator = owner._training, torch.Generator().manual_seed(program.seed)
    # Sizes this small would nearly always choose the plan that keeps more.
    is_lean = sum(each.numel() for each in plain) % 2 == 1
    is_built = training.stages(kernel.signature, kernel.is_cuda, may_build=False)
    if not (sized := is_built and training.sized(kernel, inputs, is_lean)):
        return None, 0

    def draw(output):
        steps = torch.randint(-4, 5, output.shape, generator=generator).to(device) / 2
        return torch.where(output.isnan(), 0, steps).to(output.dtype) if output.is_floating_point() else None

    upstream = list(map(draw, plain))
    floats = [each is not None and each.is_floating_point() for each in inputs]
    some = [is_float and bool(torch.randint(2, (), generator=generator)) for is_float in floats]
    compared = 0
    for needed in dict.fromkeys([tuple(floats), tuple(some)]):
        try:
            outputs, saved = sized.forward(inputs)
        except RuntimeError as error:
            return f"the forward pass that saves failed with {error}", 0
        for ours, theirs in zip(outputs, plain, strict=True):
            if ours.shape != theirs.shape or _differs(ours, theirs, theirs.dtype).float().mean() > 0.02:
                return f"the forward pass that saves gave {ours}, not {theirs}", 0
        try:
            found = sized.backward(inputs, saved, upstream, needed)
        except RuntimeError:
            # It needed a value that the forward pass did not, and torch's ops then serve.
            continue
        if found and any(needed):
            problem, count = _compare(training, inputs, attributes, upstream, needed, found, generator)
            compared += count
            if problem:
                return f"{problem}, asking for {needed}", compared
    return None, compared


def _differs(ours, theirs, dtype, slack=0):
    if not theirs.is_floating_point():
        return ours != theirs
    ours, theirs = ours.double(), theirs.double()
    scale = theirs[theirs.isfinite()].abs().max() if theirs.isfinite().any() else 0
    is_close = (ours - theirs).abs() <= _ROUNDINGS[str(dtype).removeprefix("torch.")] * (scale + 1) + slack
    return theirs.isfinite() & ~is_close


def _compare(training, inputs, attributes, upstream, needed, found, generator):
    def expected(given):
        with torch.no_grad():
            return training._in_torch_ops(given, attributes, upstream, needed)

    def nudged(tensor):
        if tensor is None or not tensor.is_floating_point():
            return tensor
        step = 8 * torch.finfo(tensor.dtype).eps if tensor.itemsize > 2 else torch.finfo(tensor.dtype).eps
        signs = torch.randint(-1, 2, tensor.shape, generator=generator).to(tensor.device)
        return (tensor.double() * (1 + step * signs)).to(tensor.dtype)

    wanted, count = expected(inputs), 0
    floats = (each.dtype for each in [*inputs, *upstream] if each is not None and each.is_floating_point())
    coarsest = max(floats, key=lambda dtype: torch.finfo(dtype).eps)
    for position in (at for at, is_needed in enumerate(needed) if is_needed):
        ours, theirs = found[position], wanted[position]
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return f"gradient {position} is {ours.dtype}{list(ours.shape)}", count
        count += int(theirs.isfinite().sum())
        if _differs(ours, theirs, coarsest).any():
            # Where terms cancel, or a threshold is near, rounding alone moves the gradient.
            nearby = (expected(list(map(nudged, inputs)))[position].double() for _ in range(_NUDGES))
            slack = torch.stack([(each - theirs.double()).abs().nan_to_num(torch.inf) for each in nearby]).amax(0)
            wrong = _differs(ours, theirs, coarsest, 4 * slack) & slack.isfinite()
            if wrong.any():
                at = tuple(wrong.nonzero()[0].tolist())
                share = f"{int(wrong.sum())} of {wrong.numel()}"
                return f"gradient {position}{list(at)} is {ours[at].item()}, not {theirs[at].item()} ({share})", count
    return None, count
