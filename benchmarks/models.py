"""Runs `opgen fuse` on public models, times them beside their peers, and writes the table of the docs.

With -k it only prints the chosen rows. The models and the reports stay in opgen's cache.
"""

import argparse
import logging
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import architectures
import numpy as np
import onnx
import onnxruntime
from onnxruntime.transformers import optimizer
from tables import rewrite, table

import opgen
from opgen.running.feeds import feed_for
from opgen.running.sessions import options_for, sound_model, time_of
from opgen.toolchain.places import cache_folder

ROOT, FOLDER = Path(__file__).resolve().parent.parent, cache_folder() / "benchmark-models"
SECONDS, LEAST_ROUNDS = 4, 9


class Row(NamedTuple):
    title: str
    architecture: str
    shape: str
    kind: str | None
    """As the transformer optimiser calls it."""


ROWS = [
    Row("MiniLM-L6, 128 tokens", "minilm", "batch=1,length=128", "bert"),
    Row("DeBERTa-v3 xsmall, 128 tokens", "deberta", "batch=1,length=128", "bert"),
    Row("SmolLM2 135M, a prompt of 128", "smollm", "batch=1,length=128,past=0,total=128", "gpt2"),
    Row("SmolLM2 135M, a token after 511", "smollm", "batch=1,length=1,past=511,total=512", "gpt2"),
    Row("DINOv2 small", "dinov2", "batch=1", "vit"),
    Row("Swin tiny", "swin", "batch=1", "swin"),
    Row("ConvNeXt tiny", "convnext", "batch=1", None),
    Row("ResNet-50", "resnet", "batch=1", None),
    Row("Whisper tiny, the encoder", "whisper", "batch=1", "bart"),
]


def exported(name):
    if not (path := FOLDER / name / "model.onnx").exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
            make, dynamo = architectures.ARCHITECTURES[name]
            architectures.export(*make(), Path(folder, path.name), dynamo)
            os.replace(folder, path.parent)
    return path


def fused(row, path, feed):
    """Its folder, and the seconds that it took."""
    folder, start = FOLDER / re.sub(r"\W+", "_", row.title), time.perf_counter()
    np.savez(arrays := folder.with_suffix(".npz"), **feed)
    command = [sys.executable, "-m", "opgen", "fuse", path, "-o", folder, "--inputs", arrays]
    subprocess.run(command, capture_output=True, check=True)
    return folder, time.perf_counter() - start


def with_transformer_optimiser(row, path):
    if row.kind and not (result := path.with_name("optimised.onnx")).exists():
        logging.disable(logging.ERROR)
        onnx.save(optimizer.optimize_model(onnx.load(path), row.kind, opt_level=0).model, result)
    return row.kind and result


def in_openvino(path, feed):
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(feed, share_inputs=True, share_outputs=True).values())


def speedups(calls):
    """The first one's time, and each other's median speedup over it within a round. Their results must agree."""
    expected = calls["plain"]()
    for call in calls.values():
        np.testing.assert_allclose(call()[0], expected[0], rtol=0, atol=2e-3 * np.abs(expected[0]).max())
    rounds, deadline = [], time.perf_counter() + SECONDS
    while len(rounds) < LEAST_ROUNDS or time.perf_counter() < deadline:
        # Each is run twice, so that the one before it does not cost it its cache.
        rounds.append({name: min(time_of(call), time_of(call)) for name, call in calls.items()})
    ratios = {name: statistics.median(each["plain"] / each[name] for each in rounds) for name in calls}
    return statistics.median(each["plain"] for each in rounds), ratios


def measured(row, with_peers):
    path = exported(row.architecture)
    feed = feed_for(sound_model(path), None, row.shape)
    feed |= {name: np.ones_like(each) for name, each in feed.items() if name == "attention_mask"}
    folder, seconds = fused(row, path, feed)
    ops = opgen.load(folder / "specs", isa="native")

    def call(model, threads, opening=onnxruntime.InferenceSession):
        session = opening(model, options_for(threads))
        return lambda: session.run(None, feed)

    def both(threads):
        return {"plain": call(path, threads), "fused": call(folder / "model.onnx", threads, ops.session)}

    calls = both(1)
    if with_peers:
        calls["openvino"] = in_openvino(path, feed)
        calls |= {"optimiser": call(other, 1)} if (other := with_transformer_optimiser(row, path)) else {}
    plain, ratios = speedups(calls)
    calls.clear()
    ratios |= {"two": speedups(both(2))[1]["fused"]} if with_peers else {}
    print(row.title, ratios, file=sys.stderr)
    return plain, ratios, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", help="only the rows whose titles match this regular expression, and no peers")
    pattern = parser.parse_args().k
    results = {row.title: measured(row, pattern is None) for row in ROWS if re.search(pattern or "", row.title)}
    columns = {
        "fused": "Fused",
        "openvino": "OpenVINO",
        "optimiser": "Transformer optimiser",
        "two": "Fused, two threads",
    }
    rows = [
        [
            title,
            f"{plain * 1e3:,.1f}",
            *(f"{ratios[it]:.2f}x" if it in ratios else "" for it in columns),
            f"{seconds:.0f}",
        ]
        for title, (plain, ratios, seconds) in results.items()
    ]
    found = ([ratios[name] for _, ratios, _ in results.values() if name in ratios] for name in columns)
    rows.append(
        ["**Geometric mean**", "", *(f"**{statistics.geometric_mean(it):.2f}x**" if it else "" for it in found), ""]
    )
    text = table(["Model", "ONNX Runtime, ms", *columns.values(), "`fuse` took, s"], rows)
    print(text) if pattern is not None else rewrite(ROOT / "docs" / "fuse.md", {"models": text})


if __name__ == "__main__":
    main()
