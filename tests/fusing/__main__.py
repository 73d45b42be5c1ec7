"""Fuses onnx's node tests and random graphs. Exits 1 if any no longer gives its results."""

import argparse
import itertools
import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from fusing.graphs import random_case
from fusing.worker import WORKERS, checked

_GRAPHS_IN_A_BATCH = 100
_LEAST_EXPANDED = 300


def main():
    parser = argparse.ArgumentParser(prog="python -m fusing", description=__doc__)
    parser.add_argument("--node-tests", type=int, default=0, metavar="N", help="take one node test in so many")
    parser.add_argument("--graphs", type=int, default=0, help="how many random graphs")
    parser.add_argument("--seed", type=int, default=0, help="the first graph's")
    arguments = parser.parse_args()

    def work(worker):
        drawn = (seed for seed in itertools.count(arguments.seed + worker, WORKERS) if random_case(seed))
        seeds = list(itertools.islice(drawn, len(range(worker, arguments.graphs, WORKERS))))
        batches = [(0, seeds[at : at + _GRAPHS_IN_A_BATCH]) for at in range(0, len(seeds), _GRAPHS_IN_A_BATCH)]
        total = Counter()
        for batch in [(arguments.node_tests, ())] * bool(arguments.node_tests) + batches:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                total += pool.submit(checked, worker, *batch).result()
        return total

    with ThreadPoolExecutor(WORKERS) as threads:
        tally = sum(threads.map(work, range(WORKERS)), Counter())
    print(*(f"{count:>6,} {what}" for what, count in sorted(tally.items())), sep="\n")
    is_short = arguments.node_tests == 1 and tally["expanded node tests, fused"] < _LEAST_EXPANDED
    return int(bool(tally["failed"]) or is_short or not any(what.endswith("fused") for what in tally))


if __name__ == "__main__":
    sys.exit(main())
