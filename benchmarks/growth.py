"""Grows specs tenfold whose costs could easily grow faster, and prints a Markdown table of what each then costs."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from onnx import helper
from tables import shown, table

from opgen.analysis import analyse
from opgen.emit.tree import generated_files
from opgen.loading import import_package
from opgen.toolchain.cache import cached_package
from opgen.toolchain.instruction_sets import isa_options
from opgen.toolchain.places import cache_folder
from opgen.verify.subject import session_options
from opgen.verify.timing import best_times, bound_call


def spec(inputs, outputs, lines, flags=0):
    document = {
        "name": "Grown",
        "domain": "ai.opgen.benchmarks",
        "inputs": inputs,
        "outputs": outputs,
        "compute": "\n".join(lines),
    }
    attributes = {f"flag{step}": {"type": "bool", "default": step % 2 == 0} for step in range(flags)}
    return json.dumps({**document, "attributes": attributes} if flags else document)


def on_rows(lines, flags=0):
    return spec({"x0": "float32[N, D]"}, {"y": "float32[N, D]"}, lines, flags), [(256, 512)], 1


def one_line(_):
    return on_rows(["y = x0 - mean(x0, D)"])


def both_minima(points):
    inputs, outputs = {"a": "float32[N, D]", "b": "float32[M, D]"}, {"to_b": "float32[N]", "to_a": "float32[M]"}
    return (
        spec(inputs, outputs, ["d = sum((a - b) ** 2, D)", "to_b = min(d, M)", "to_a = min(d, N)"]),
        [(points, 3)] * 2,
        2,
    )


def rounds(count):
    lines = [f"x{step + 1} = x{step} / sum(x{step}, {'DN'[step % 2]})" for step in range(2 * count)]
    return on_rows([*lines, f"y = x{2 * count}"])


def reductions(count):
    lines = [f"x{step + 1} = x{step} * 0.5 + mean(abs(x{step} - {step / count}), D)" for step in range(count)]
    return on_rows([*lines, f"y = x{count}"])


def independent_reductions(count):
    lines = [f"m{step} = mean(abs(x0 - {step / count}), D)" for step in range(count)]
    totals = [f"t{step + 1} = t{step} + m{step} * {step + 1}" for step in range(count)]
    return on_rows([*lines, "t0 = 0.0", *totals, f"y = x0 * t{count}"])


def choices(reduction):
    def grown(count):
        step = "x{1} = x{0} - {2}(x{0}, D) if flag{0} else tanh(x{0})"
        return on_rows([*(step.format(at, at + 1, reduction) for at in range(count)), f"y = x{count}"], count)

    return grown


GROWN = {
    "One line, for comparison": (one_line, [1]),
    "Both minima of all distances, by points a side": (both_minima, [1000, 10_000]),
    "Rounds of row and column normalisation": (rounds, [4, 40]),
    "Reductions of one row, each after the last": (reductions, [6, 60]),
    "Reductions of one row, side by side": (independent_reductions, [6, 60]),
    "Steps that each choose `mean` or `tanh`": (choices("mean"), [3, 30]),
    "Steps that each choose `min` or `tanh`": (choices("min"), [3, 30]),
}


def kernel_seconds(name):
    """What Ninja logged for compiling the op's kernel."""
    logs = (cache_folder() / "work").glob("*/build/.ninja_log")
    lines = (line.split() for log in logs for line in log.read_text().splitlines() if f"/{name.lower()}/kernel" in line)
    start, end, *_ = next(lines)
    return (int(end) - int(start)) / 1000


def resident(field):
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if field in line)


def measure(title, size):
    """Run time, the memory that a run takes beyond its tensors, and the times to generate and to compile."""
    text, shapes, outputs = GROWN[title][0](size)
    with tempfile.TemporaryDirectory() as folder:
        # A name of its own keeps the kernel out of the cache.
        name = f"Grown{time.time_ns()}"
        Path(folder, "op.yaml").write_text(text.replace("Grown", name))
        # The first run imports and reads the templates.
        generated_files(analyse(Path(folder)))
        start = time.process_time()
        files = generated_files(analyse(Path(folder)))
        generating = time.process_time() - start
        options = isa_options("native")
        ops = import_package(cached_package(Path(folder), options=options).folder)
        compiling = kernel_seconds(name)
    feed = {f"in{at}": np.random.default_rng(0).random(shape, np.float32) for at, shape in enumerate(shapes)}
    results = [f"out{at}" for at in range(outputs)]
    node = getattr(ops.nodes, name.lower())(list(feed), results)
    inputs = [helper.make_tensor_value_info(each, 1, feed[each].shape) for each in feed]
    graph = helper.make_graph([node], "grown", inputs, list(map(helper.make_empty_tensor_value_info, results)))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, 1)], ir_version=10)
    session = ops.session(model, session_options(1))
    Path("/proc/self/clear_refs").write_text("5")
    held = resident("VmRSS")
    session.run(None, feed)
    memory = (resident("VmHWM") - held) / 1024
    seconds = best_times({"run": bound_call(session, feed)[0]}, 0.5)["run"]
    lines = sum(text.count("\n") for path, text in files.items() if path.endswith("/kernel.cc") and "/ops/" in path)
    return [shown(seconds * 1e6), f"{memory:.1f}", f"{generating:.2f}", f"{compiling:.1f}", f"{lines:,}"]


def growth_table():
    rows = []
    for title, (_, sizes) in GROWN.items():
        for size in sizes:
            print(f"Growing: {title}, {size}", file=sys.stderr, flush=True)
            cells = json.loads(subprocess.check_output([sys.executable, __file__, title, str(size)]))
            rows.append([title if size == sizes[0] else "", f"{size:,}", *cells])
    return table(["Spec", "Size", "Run, µs", "Memory, MB", "Generate, s", "Compile, s", "Lines of C++"], rows)


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))) if sys.argv[1:] else growth_table())
