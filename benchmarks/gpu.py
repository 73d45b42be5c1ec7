"""The catalogue's CUDA kernels, beside a device copy, torch and `torch.compile`. Exits 1 if a target is missed."""

import argparse
import dataclasses
import statistics
import sys
import time
from pathlib import Path

import cases
import language_models
import recurrences
import torch
from tables import shown, table

import opgen

ROOT = Path(__file__).resolve().parent.parent
# Far more than a device's cache holds.
BYTES = 256 << 20
LARGEST_SCALE = 1024
SECONDS = 0.05
LEAST_OF_COPY, LEAST_OF_COMPILED, LEAST_OF_EAGER = 0.8, 1.0, 2.0
# These do a few operations for each element that they move.
MEMORY_BOUND = """add_layer_norm add_rms_norm batched_rotary block_quantize causal_softmax cross_entropy gelu
    group_norm_silu layer_norm2d rms_norm rotary silu_mul snake softmax_grad swi_glu""".split()
# For cases of one size, how many of the inputs have the batch as their first axis.
BATCHED = {"add_rms_norm": 2, "silu_mul": 2, "batched_rotary": 3, "cross_entropy": 2, "top_k_routing": 1, "sinkhorn": 1}


def enlarged(case):
    def inputs(scale):
        own, count = case.make_inputs(1), BATCHED[case.function]
        return [*(torch.cat([each] * scale) for each in own[:count]), *own[count:]]

    return dataclasses.replace(case, make_inputs=inputs) if case.function in BATCHED else case


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def microseconds(function, device):
    def run(count):
        torch.get_device_module(device).synchronize()
        start = time.perf_counter()
        for _ in range(count):
            function()
        torch.get_device_module(device).synchronize()
        return (time.perf_counter() - start) / count

    run(2)
    count = max(1, int(SECONDS / run(2)))
    return statistics.median(run(count) for _ in range(5)) * 1e6


def measure(ops, case, device, wanted_bytes):
    def with_inputs(scale):
        torch.manual_seed(0)
        inputs = [each.to(device) for each in case.make_inputs(scale)]
        outputs = listed(getattr(ops.torch, case.function)(*inputs, **case.attributes))
        return inputs, outputs, sum(each.nbytes for each in [*inputs, *outputs])

    inputs, outputs, moved = with_inputs(min(max(wanted_bytes // with_inputs(1)[2], 1), LARGEST_SCALE))
    function, source = getattr(ops.torch, case.function), torch.empty(moved // 2, dtype=torch.uint8, device=device)
    copy = torch.empty_like(source)
    times = {
        "opgen": microseconds(lambda: function(*inputs, **case.attributes), device),
        "copy": microseconds(lambda: copy.copy_(source), device),
    }
    with device:
        for ours, theirs in zip(outputs, listed(case.in_torch(*inputs)), strict=True):
            # A quantised value on the edge between two steps may take either, as may one of two nearly equal keys.
            wrong = ~torch.isclose(ours.double(), theirs.double(), rtol=1e-3, atol=1e-3)
            assert wrong.sum() <= (0 if ours.is_floating_point() else ours.numel() // 1000), case.title
        times["eager"] = microseconds(lambda: case.in_torch(*inputs), device)
        if case.is_traceable:
            compiled = torch.compile(case.in_torch, dynamic=False)
            times["compiled"] = microseconds(lambda: compiled(*inputs), device)
    return moved, times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", dest="words", default="", help="only the cases whose titles contain this")
    parser.add_argument("--specs", default=ROOT / "specs", help="in place of the catalogue")
    parser.add_argument("--cpu", action="store_true", help="try this script on the CPU's kernels, at small sizes")
    arguments = parser.parse_args()
    device = torch.device("cpu" if arguments.cpu else "cuda")
    ops = opgen.load(arguments.specs, isa="native", cuda=not arguments.cpu)
    chosen = [*cases.CATALOGUE, *map(enlarged, [*language_models.CASES, *recurrences.CASES])]
    rows, gains, slow = [], {"eager": [], "compiled": []}, []
    for case in (each for each in chosen if hasattr(ops.torch, each.function) and arguments.words in each.title):
        moved, times = measure(ops, case, device, BYTES >> 6 * arguments.cpu)
        ratios = {name: times[name] / times["opgen"] for name in ("copy", *gains) if name in times}
        if case.function not in MEMORY_BOUND:
            del ratios["copy"]
        elif ratios["copy"] < LEAST_OF_COPY:
            slow.append(case.title)
        for name in gains.keys() & ratios.keys():
            gains[name].append(ratios[name])
        cells = [f"{ratios[name]:.2f}x" if name in ratios else "" for name in ("copy", *gains)]
        rows.append([case.title.partition(", ")[0] if case.function in BATCHED else case.title, str(moved >> 20)])
        rows[-1] += [shown(times["opgen"]), *cells]
        print(*rows[-1], sep="  ", file=sys.stderr, flush=True)
    print(table(["Case", "MiB", "opgen, µs", "Of a copy", "Against eager", "Against torch.compile"], rows))
    eager, compiled = map(statistics.geometric_mean, gains.values())
    print(f"\nGeometric mean: {eager:.2f}x eager, and {compiled:.2f}x torch.compile.")
    print(f"Memory-bound and under {LEAST_OF_COPY:.0%} of a copy: {'; '.join(slow) or 'none'}.")
    return int(bool(slow) or eager < LEAST_OF_EAGER or compiled < LEAST_OF_COMPILED)


if __name__ == "__main__":
    sys.exit(main())
