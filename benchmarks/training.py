"""A forward and a backward pass in torch, on one thread: the time, and the memory that it takes beyond its inputs.

Run alone, it takes a regular expression, and prints the cases whose titles match.
"""

import ctypes
import json
import re
import subprocess
import sys
from pathlib import Path

import cases
import kinds
import language_models
import layers
import recurrences
import sections
import spellings
import torch
import torch.nn.functional as F
from cases import Case
from tables import shown, table
from torch import randn

import opgen

ROOT = Path(__file__).resolve().parent.parent
PEERS = ("eager", "compiled")
M_MMAP_THRESHOLD = -3


def titled(chosen, *starts):
    return [next(case for case in chosen if case.title.startswith(start)) for start in starts]


CASES = [
    *titled(
        language_models.CASES, "GroupedAttention, causal", "AddRmsNorm", "SiluMul", "BatchedRotary", "CrossEntropy"
    ),
    Case(
        "LinearCrossEntropy, 2048 x 576 x 49152",
        "linear_cross_entropy",
        lambda _: [randn(2048, 576), randn(49152, 576) / 24, torch.randint(49152, (2048,))],
        lambda x, weight, target: F.cross_entropy(F.linear(x, weight), target, reduction="none"),
    ),
    *titled(cases.CATALOGUE, "RmsNorm", "Gelu, erf", "GroupNormSilu", "PairwiseDistance", "SelectiveScan"),
    *titled(recurrences.CASES, "GraphConv"),
]
OTHERS = [
    case
    for case in [*cases.CATALOGUE, *kinds.CASES, *recurrences.CASES, *spellings.SPELLINGS, *layers.LAYERS]
    if case not in CASES and not case.own_weights
]
OTHER_KINDS = titled(
    OTHERS,
    "AddLayerNorm",
    "Padded attention",
    "Matrix product",
    "Dense and Gelu",
    "Depthwise 3 x 3, stride 1",
    "Depthwise 3 x 3, stride 2",
    "Depthwise with channels last",
    "Convolution and Relu, stride 1",
    "Convolution and Relu, stride 2, 64",
    "Correlation",
    "Bilinear resize, 3 x 720",
    "Deformable convolution",
    "Maximum of 32 neighbours",
    "Attention with a bias table",
    "Keys repeated by a take",
    "Window partition",
    "Products with channels last",
    "256 rows among",
    "GatedDeltaRule",
)


class Steps:
    def __init__(self, packages, case):
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self.case, self.inputs = case, case.make_inputs(1)
        self.leaves = [each.requires_grad_() for each in self.inputs if each.is_floating_point()]
        function = getattr(sections.package_of(packages, case).torch, case.function)
        self.functions = {"opgen": lambda *inputs: function(*inputs, **case.attributes), "eager": case.in_torch}
        if case.is_traceable:
            self.functions["compiled"] = torch.compile(case.in_torch, dynamic=False, fullgraph=True)
        with torch.no_grad():
            self.upstream = [torch.randn_like(each) for each in self._outputs("opgen")]

    def _outputs(self, name):
        results = self.functions[name](*self.inputs)
        results = results if isinstance(results, tuple | list) else [results]
        return [each for each in results if each.is_floating_point()][: self.case.outputs]

    def step(self, name):
        with torch.enable_grad():
            return torch.autograd.grad(self._outputs(name), self.leaves, self.upstream, allow_unused=True)

    def checked(self):
        # The first backward pass builds the kernels, and the second has what the forward pass saved.
        self.step("opgen")
        for ours, theirs in zip(self.step("opgen"), self.step("eager"), strict=True):
            if theirs is not None:
                torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4 * float(theirs.abs().max()))
        return {name: lambda name=name: self.step(name) for name in self.functions}

    def peak_bytes(self, name):
        self.step(name)
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
        held = self.step(name)
        return max(resident("VmHWM"), resident("VmRSS")) - before if held else 0


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def load():
    return [opgen.load(folder, isa="native") for folder in (ROOT / "specs", ROOT / "benchmarks" / "specs")]


def print_peaks(titles):
    """In a process of its own, whose allocator gives back all but small blocks at once."""
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 16 << 10)
    packages, peaks = load(), {}
    for case in (each for each in CASES + OTHERS if each.title in titles):
        steps = Steps(packages, case)
        peaks[case.title] = {name: steps.peak_bytes(name) / 1e6 for name in ("opgen", "eager")}
    print(json.dumps(peaks))


def training_table(packages, chosen):
    times = sections.timed({case.title: Steps(packages, case).checked() for case in chosen})
    command = [sys.executable, __file__, "--peaks", *times]
    peaks = json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
    ratios = {title: min(each[peer] for peer in PEERS if peer in each) / each["opgen"] for title, each in times.items()}
    rows = [
        [
            title,
            *(shown(each[name]) if name in each else "" for name in ("opgen", *PEERS)),
            f"{ratios[title]:.2f}x",
            f"{peaks[title]['opgen']:.1f}",
            f"{peaks[title]['opgen'] / peaks[title]['eager']:.2f}",
        ]
        for title, each in times.items()
    ]
    rows.append(["**Geometric mean**", "", "", "", f"**{sections.geometric_mean(ratios.values()):.2f}x**", "", ""])
    return table(["Op", "opgen", "torch eager", "torch.compile", "Against the best", "Peak MB", "Of eager's"], rows)


if __name__ == "__main__":
    if sys.argv[1] == "--peaks":
        print_peaks(sys.argv[2:])
    else:
        print(training_table(load(), [case for case in CASES + OTHERS if re.search(sys.argv[1], case.title)]))
