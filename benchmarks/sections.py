"""The measurements behind each table of docs/performance.md. Times are in microseconds."""

import math
import sys

import cases
import numpy as np
import onnxruntime
import torch
from contenders import Contenders, model_of
from onnx import helper
from tables import shown, table

from opgen.verify.subject import plain_session, session_options
from opgen.verify.timing import best_times, bound_call

PEERS = {
    "exported": "Exported graph",
    "built_in": "Built-in kernel",
    "compiled": "torch.compile",
    "eager": "torch eager",
    "copy": "Copy",
}
RIVALS = [name for name in PEERS if name != "copy"]
SWEEPS, SECONDS = 4, 0.5
SHORTEST_SHARED = 200
CHAIN = 200


def timed(rows, threads=1):
    """Each row's best times. A row is visited in every sweep, since a busy spell can outlast one visit."""
    results = {title: dict.fromkeys(calls, math.inf) for title, calls in rows.items()}
    for sweep in range(SWEEPS):
        for title, calls in rows.items():
            print(f"[{sweep + 1}/{SWEEPS}] {title}", file=sys.stderr, flush=True)
            for name, seconds in best_times(calls, SECONDS, threads).items():
                results[title][name] = min(results[title][name], seconds * 1e6)
    return results


def geometric_mean(values):
    return math.exp(sum(map(math.log, values)) / len(values))


def package_of(packages, case):
    return next(ops for ops in packages if hasattr(ops.nodes, case.function))


def against_peers(packages, chosen, peers):
    """For each case: the times, and how many nodes its exported graph has once ONNX Runtime has optimised it."""
    rows, nodes = {}, {}
    for case in chosen:
        print(f"Preparing {case.title}", file=sys.stderr, flush=True)
        contenders = Contenders(package_of(packages, case), case)
        present = [name for name in peers if case.has_peer(name)]
        rows[case.title] = {name: getattr(contenders, name)() for name in ["opgen", *present]}
        nodes[case.title] = contenders.graph_nodes
    return {title: {**times, "nodes": nodes[title]} for title, times in timed(rows).items()}


def over_best(times):
    return min(times[peer] for peer in RIVALS if peer in times) / times["opgen"]


def by_kind(results, groups):
    """Each group's ratios to the best peer of each of its rows."""
    rows = []
    for name, chosen in groups.items():
        ratios = {case.title: over_best(results[case.title]) for case in chosen}
        worst = min(ratios, key=ratios.get)
        rows.append(
            [name, str(len(ratios)), f"{geometric_mean(ratios.values()):.2f}x", f"{worst}: {ratios[worst]:.2f}x"]
        )
    return table(["Kind", "Rows", "Against the best peer", "Worst row"], rows)


def peer_table(results, peers):
    def cell(times, peer):
        is_one_kernel = peer == "exported" and times["nodes"] == 1
        return f"{shown(times[peer])}{'†' * is_one_kernel}" if peer in times else ""

    rows = [
        [title, shown(times["opgen"]), *(cell(times, peer) for peer in peers), f"{over_best(times):.2f}x"]
        for title, times in results.items()
    ]
    mean = geometric_mean(list(map(over_best, results.values())))
    rows.append(["**Geometric mean**", "", *("" for _ in peers), f"**{mean:.2f}x**"])
    return table(["Op", "opgen", *(PEERS[peer] for peer in peers), "Against the best"], rows)


def two_threads(packages, chosen):
    calls = {
        case.title: {threads: Contenders(package_of(packages, case), case, threads).opgen() for threads in (1, 2)}
        for case in chosen
    }
    rows = [
        [title, shown(times[1]), shown(times[2]), f"{times[1] / times[2]:.2f}x"]
        for title, times in timed(calls, threads=2).items()
    ]
    return table(["Op", "One thread", "Two threads", "Speedup"], rows)


def ten_times_larger(packages, chosen):
    def calls(case):
        sized = {scale: Contenders(package_of(packages, case), case, scale=scale) for scale in (1, 10)}
        return {(name, scale): getattr(each, name)() for name in ("opgen", "copy") for scale, each in sized.items()}

    rows = []
    for title, times in timed({case.title: calls(case) for case in chosen}).items():
        ours, copy = (times[name, 10] / times[name, 1] for name in ("opgen", "copy"))
        rows.append([title, f"{ours:.1f}x", f"{copy:.1f}x", f"{ours / copy:.2f}"])
    return table(["Op", "Growth of its time", "Growth of the copy's", "Ratio"], rows)


def float16(ops):
    [times] = timed({"RmsNorm": {case.title: Contenders(ops, case).opgen() for case in cases.FLOAT16}}).values()
    return table(["RmsNorm, 128 x 768", "Time"], [[title, shown(time)] for title, time in times.items()])


def per_node(ops):
    feed = {"v0": np.ones(1, np.float32), "weight": np.ones(1, np.float32)}
    makers = {
        "Relu": lambda given, made: helper.make_node("Relu", [given], [made]),
        "Pie": lambda given, made: ops.nodes.pie([given], [made]),
        "RmsNorm": lambda given, made: ops.nodes.rms_norm([given, "weight"], [made]),
    }
    calls = {}
    for title, make in makers.items():
        options = session_options(1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        model = model_of([make(f"v{step}", f"v{step + 1}") for step in range(CHAIN)], feed, [f"v{CHAIN}"])
        calls[title] = bound_call(ops.session(model, options), feed)[0]
    [times] = timed({"Chains": calls}).values()
    rows = [[title, f"{time * 1000 / CHAIN:.0f}", f"{time / times['Relu']:.2f}x"] for title, time in times.items()]
    return table(["Node", "Nanoseconds", "Against Relu"], rows)


def cpp_bodies(ops):
    import onnxruntime_extensions

    def search_inputs(_):
        return [torch.randn(4096).sort().values, torch.randn(65536)]

    def segment_inputs(_):
        return [torch.randn(16384, 64), torch.arange(16384) // 32]

    def compare(case, peer, make_peer):
        contenders = Contenders(ops, case)
        [times] = timed({case.title: {"opgen": contenders.opgen(), peer: make_peer(contenders)}}).values()
        ours, theirs = times.values()
        return [case.title, shown(ours), peer, f"{shown(theirs)} ({theirs / ours:.2f}x)"]

    def extension(contenders):
        options = session_options(1)
        options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
        node = helper.make_node("SegmentSum", list(contenders.feed), ["y"], domain="ai.onnx.contrib")
        return contenders.checked(
            "extension", *bound_call(plain_session(model_of([node], contenders.feed, ["y"]), options), contenders.feed)
        )

    search = cases.Case("SearchSorted", "search_sorted", search_inputs, torch.searchsorted)
    segments = cases.Case(
        "SegmentSum", "segment_sum", segment_inputs, lambda data, ids: torch.zeros(512, 64).index_add(0, ids, data)
    )
    rows = [
        compare(search, "`torch.searchsorted`", Contenders.eager),
        compare(segments, "onnxruntime-extensions", extension),
    ]
    return table(["Op", "opgen", "Peer", "Its time"], rows)
