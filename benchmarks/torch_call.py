"""The cost of one torch call on a tiny tensor, beside `F.rms_norm`: `python benchmarks/torch_call.py`."""

import sys
import timeit
from pathlib import Path

import torch
import torch.nn.functional as F

import opgen

LIMIT_US = 20
ROUNDS, CALLS = 200, 100
MODES = {"plain": torch.enable_grad, "no_grad": torch.no_grad, "inference_mode": torch.inference_mode}


def main():
    ops = opgen.load(Path(__file__).resolve().parent.parent / "specs")
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, weight = torch.randn(1, 8), torch.randn(8)
    calls = {
        "ops.torch.rms_norm": lambda: ops.torch.rms_norm(x, weight, epsilon=1e-6),
        "F.rms_norm": lambda: F.rms_norm(x, (8,), weight, 1e-6),
    }
    torch.testing.assert_close(*(call() for call in calls.values()))

    best = {(name, mode): float("inf") for name in calls for mode in MODES}
    # Interleaved, so that a busy moment slows both alike.
    for _ in range(ROUNDS):
        for name, mode in best:
            with MODES[mode]():
                best[name, mode] = min(best[name, mode], timeit.timeit(calls[name], number=CALLS) / CALLS * 1e6)

    print(f"Microseconds per call: 1 x 8 float32, one thread, best of {ROUNDS} rounds of {CALLS}")
    print(f"{'':20}", *(f"{mode:>15}" for mode in MODES))
    for name in calls:
        print(f"{name:20}", *(f"{best[name, mode]:15.1f}" for mode in MODES))
    if (slowest := max(best["ops.torch.rms_norm", mode] for mode in MODES)) > LIMIT_US:
        sys.exit(f"a call takes {slowest:.1f} microseconds, over the limit of {LIMIT_US}")


if __name__ == "__main__":
    main()
