"""Times the catalogue and `benchmarks/specs` beside their peers, and writes the tables and chart of the docs.

With -k it only prints the chosen cases.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import cases
import growth
import kinds
import language_models
import layers
import onnxruntime
import recurrences
import sections
import spellings
import torch
import training
from tables import rewrite

import opgen

ROOT = Path(__file__).resolve().parent.parent
PAGE, CHART = ROOT / "docs" / "performance.md", ROOT / "docs" / "performance.svg"
COLOURS = {
    "Row-wise": "#3b6fb6",
    "Attention": "#e08a2e",
    "Products": "#4d9a6a",
    "Windows": "#b5534f",
    "Gathers": "#8467ad",
    recurrences.KIND: "#7a7a7a",
    language_models.KIND: "#3aa3a8",
}
MAIN = [*cases.CATALOGUE, *kinds.CASES, *recurrences.CASES, *language_models.CASES]
IN_RUNTIME = ["exported", "built_in"]


def draw(results, isa):
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.hashsalt": "opgen", "svg.fonttype": "none", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(8, 10), layout="constrained")
    for kind, colour in COLOURS.items():
        ratios = {case.title: sections.over_best(results[case.title]) for case in MAIN if case.kind == kind}
        titles = sorted(ratios, key=ratios.get, reverse=True)
        bars = axes.barh(titles, [ratios[title] - 1 for title in titles], left=1, color=colour, label=kind)
        axes.bar_label(bars, [f"{ratios[title]:.2f}" for title in titles], padding=2, fontsize=7)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.7, 1, 2, 5, 10, 20, 40], [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel(f"opgen's speedup over the best peer of each row (float32, one thread, {isa})")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    axes.legend(loc="center right", frameon=False)
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def machine(isa):
    found = (
        re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) if Path("/proc/cpuinfo").exists() else None
    )
    compiler = subprocess.run(
        [os.environ.get("CXX", "c++"), "--version"], capture_output=True, text=True, check=True
    ).stdout
    return (
        f"{found[1] if found else 'An unnamed CPU'}, {os.cpu_count()} cores, best instruction set {isa}; "
        f"{compiler.splitlines()[0]}; ONNX Runtime {onnxruntime.__version__}; torch {torch.__version__}."
    )


def under_avx2(isa):
    if isa != "avx512":
        return f"This CPU's best instruction set is {isa}, so the tables above are also those for it."
    command = [sys.executable, __file__, "-k", "", "--peers", *IN_RUNTIME]
    return subprocess.run(
        command, env={**os.environ, "OPGEN_ISA": "avx2"}, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", help="only the cases whose titles match this regular expression")
    parser.add_argument("--peers", nargs="*", choices=sections.PEERS, default=list(sections.PEERS))
    arguments = parser.parse_args()
    packages = [opgen.load(folder, isa="native") for folder in (ROOT / "specs", ROOT / "benchmarks" / "specs")]
    ops = packages[0]
    torch.set_grad_enabled(False)
    if arguments.k is not None:
        others = [*cases.AWKWARD, *spellings.SPELLINGS, *layers.LAYERS] if arguments.k else []
        chosen = [case for case in MAIN + others if re.search(arguments.k, case.title)]
        chosen = [case for case in chosen if any(map(case.has_peer, arguments.peers))]
        print(sections.peer_table(sections.against_peers(packages, chosen, arguments.peers), arguments.peers))
        return

    results, parts = {}, {"machine": machine(ops.isa())}
    for name, chosen, peers in [
        ("catalogue", cases.CATALOGUE, sections.PEERS),
        ("kinds", kinds.CASES, sections.RIVALS),
        ("recurrences", recurrences.CASES, sections.RIVALS),
        ("language models", language_models.CASES, sections.RIVALS),
        ("spellings", spellings.SPELLINGS, sections.RIVALS),
        ("awkward", cases.AWKWARD, [*IN_RUNTIME, "eager"]),
    ]:
        measured = sections.against_peers(packages, chosen, peers)
        parts[name] = sections.peer_table(measured, peers)
        results |= measured
    groups = {kind: [case for case in MAIN if case.kind == kind] for kind in COLOURS}
    parts["summary"] = sections.by_kind(results, {**groups, "Other spellings and shapes": spellings.SPELLINGS})
    rewrite(PAGE, parts)
    rewrite(ROOT / "README.md", {"summary": parts["summary"]})
    draw(results, ops.isa())

    shared = [case for case in MAIN if results[case.title]["opgen"] > sections.SHORTEST_SHARED]
    small = [case for case in cases.AWKWARD if ", 1 x" in case.title]
    for name, section in {
        "training": lambda: training.training_table(packages, training.CASES),
        "other training": lambda: training.training_table(packages, training.OTHER_KINDS),
        "layers": lambda: training.training_table(packages, layers.LAYERS),
        "threads": lambda: sections.two_threads(packages, shared + small[:1]),
        "avx2": lambda: under_avx2(ops.isa()),
        "larger": lambda: sections.ten_times_larger(packages, [*cases.CATALOGUE, *recurrences.GROWING]),
        "growth": growth.growth_table,
        "float16": lambda: sections.float16(ops),
        "node": lambda: sections.per_node(ops),
        "bodies": lambda: sections.cpp_bodies(ops),
    }.items():
        rewrite(PAGE, {name: section()})


if __name__ == "__main__":
    main()
