"""Times the catalogue beside its peers, and writes the tables and the chart of docs/performance.md.

With -k it only prints the chosen cases.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import cases
import onnxruntime
import sections
import torch

import opgen

ROOT = Path(__file__).resolve().parent.parent
PAGE, CHART = ROOT / "docs" / "performance.md", ROOT / "docs" / "performance.svg"
CHARTED = {"exported": "#3b6fb6", "compiled": "#e08a2e", "built_in": "#4d9a6a"}


def draw(results, isa):
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.hashsalt": "opgen", "svg.fonttype": "none", "font.size": 10})
    figure, axes = pyplot.subplots(figsize=(8, 7.5), layout="constrained")
    titles = sorted(results, key=lambda title: results[title]["exported"] / results[title]["opgen"])
    for offset, (peer, colour) in zip((0.27, 0, -0.27), CHARTED.items(), strict=True):
        ratios = {
            row + offset: results[title][peer] / results[title]["opgen"]
            for row, title in enumerate(titles)
            if peer in results[title]
        }
        bars = axes.barh(
            list(ratios),
            [ratio - 1 for ratio in ratios.values()],
            0.26,
            left=1,
            color=colour,
            label=sections.PEERS[peer],
        )
        axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios.values()], padding=2, fontsize=7)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100], [f"{tick:g}x" for tick in ticks])
    axes.set_yticks(range(len(titles)), titles)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel(f"opgen's speedup over each peer (float32, one thread, {isa})")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    axes.legend(loc="lower right", frameon=False)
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
        return f"This CPU's best instruction set is {isa}, so the first table is also the one for it."
    command = [sys.executable, __file__, "-k", "", "--peers", "exported"]
    return subprocess.run(
        command, env={**os.environ, "OPGEN_ISA": "avx2"}, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", help="only the cases whose titles match this regular expression")
    parser.add_argument("--peers", nargs="*", choices=sections.PEERS, default=list(sections.PEERS))
    arguments = parser.parse_args()
    ops = opgen.load(ROOT / "specs")
    torch.set_grad_enabled(False)
    if arguments.k is not None:
        chosen = [
            case for case in cases.CATALOGUE + cases.AWKWARD * bool(arguments.k) if re.search(arguments.k, case.title)
        ]
        print(sections.peer_table(sections.against_peers(ops, chosen, arguments.peers), arguments.peers))
        return

    results = sections.against_peers(ops, cases.CATALOGUE, sections.PEERS)
    small = [case for case in cases.AWKWARD if ", 1 x" in case.title]
    awkward_peers = ["exported", "built_in", "eager"]
    parts = {
        "machine": machine(ops.isa()),
        "peers": sections.peer_table(results, sections.PEERS),
        "avx2": under_avx2(ops.isa()),
        "awkward": sections.peer_table(
            sections.against_peers(ops, cases.AWKWARD, awkward_peers), awkward_peers, with_means=False
        ),
        "threads": sections.two_threads(ops, [case for case in cases.CATALOGUE if case.is_compute_bound] + small),
        "larger": sections.ten_times_larger(ops, cases.CATALOGUE),
        "float16": sections.float16(ops),
        "node": sections.per_node(ops),
        "bodies": sections.cpp_bodies(ops),
    }
    page = PAGE.read_text()
    for name, text in parts.items():
        before, opening, rest = page.partition(f"<!-- {name} -->\n")
        page = before + opening + text + "\n" + rest[rest.index("<!-- end -->") :]
        print(text, end="\n\n")
    PAGE.write_text(page)
    draw(results, ops.isa())


if __name__ == "__main__":
    main()
