"""Times opgen's own commands on the catalogue, and prints a Markdown table.

CPU time includes child processes, and holds up better than wall time on a busy machine.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from opgen.toolchain.headers import HEADER_SETS, include_folder

ROOT = Path(__file__).resolve().parent.parent
OPGEN = [sys.executable, "-m", "opgen"]
LOAD = """
import time, onnxruntime
wall, cpu = time.perf_counter(), time.process_time()
import opgen
opgen.load("specs")
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def measure(folder, *commands):
    """Wall seconds, CPU seconds, and the peak megabytes of the largest process."""
    start, cpu, peak = time.perf_counter(), 0.0, 0.0
    for command in commands:
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                log.seek(0)
                sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
        cpu, peak = cpu + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss / 1024)
    return time.perf_counter() - start, cpu, peak


def report(step, wall, cpu, peak=None):
    print(f"| {step} | {wall:.2f} | {cpu:.2f} | {f'{peak:.0f}' if peak else ''} |", flush=True)


def multiply_catalogue(folder, times):
    shutil.copytree(ROOT / "specs", folder)
    for spec in sorted(set(folder.glob("*.yaml")) - {folder / "opgen.yaml"}):
        # Only one op may replace a given torch op.
        text = re.sub(r"(?m)^torch:.*\n( .*\n)*", "", spec.read_text())
        for copy in range(1, times):
            spec.with_stem(f"{spec.stem}_{copy}").write_text(re.sub(r"(?m)^name: \w+", rf"\g<0>Copy{copy}", text))


def time_generating(folder):
    report("`opgen --help`", *min(measure(folder, [*OPGEN, "--help"]) for _ in range(3)))
    for specs, title in (("specs", "the catalogue"), ("tenfold", "ten times its ops")):
        runs = (measure(folder, [*OPGEN, "generate", specs, "-o", f"{specs}_{run}"]) for run in range(3))
        report(f"`opgen generate`, {title}", *min(runs))


def time_building(folder):
    for headers in HEADER_SETS:
        include_folder(headers)
    generate, build = [*OPGEN, "generate"], [*OPGEN, "build"]
    measure(folder, generate)
    report("`opgen build --no-backward`, cold", *measure(folder, [*build, "--no-backward"]))
    report("`opgen build`, which adds the gradients to that", *measure(folder, build))
    report("`opgen build`, nothing changed", *measure(folder, build))
    spec = folder / "specs/rms_norm.yaml"
    spec.write_text(spec.read_text().replace("rsqrt(", "rsqrt(1e-9 + "))
    report("Edit RmsNorm, generate and build", *measure(folder, generate, build))


def time_trying(folder):
    """Five ops of one dtype, as a person who is trying a change has."""
    (specs := folder / "five").mkdir()
    (specs / "opgen.yaml").write_text("name: five\ndomain: ai.opgen.benchmarks\n")
    documents = [
        each for path in sorted(ROOT.glob("benchmarks/specs/*.yaml")) for each in path.read_text().split("---\n")
    ]
    chosen = ("CausalAttention", "DenseGelu", "DepthwiseConv", "BilinearResize", "RowSoftmax")
    (specs / "ops.yaml").write_text("---\n".join(each for each in documents if each.split()[1] in chosen))
    commands = [*OPGEN, "generate", "five", "-o", "five_tree"], [*OPGEN, "build", "five_tree", "-B", "five_build"]
    build = [*commands[1], "--isa", "native", "--no-backward"]
    report("Five float32 ops, cold, with `--isa native --no-backward`", *measure(folder, commands[0], build))


def time_loading():
    runs = [subprocess.check_output([sys.executable, "-c", LOAD], cwd=ROOT, text=True) for _ in range(4)]
    report("`opgen.load`, nothing changed", *min(tuple(map(float, run.split())) for run in runs[1:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out the steps that need a compiler")
    quick = parser.parse_args().quick
    print("| Step | Wall, s | CPU, s | Largest process, MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        multiply_catalogue(Path(scratch, "specs"), 1)
        multiply_catalogue(Path(scratch, "tenfold"), 10)
        time_generating(Path(scratch))
        if not quick:
            time_building(Path(scratch))
            time_trying(Path(scratch))
            time_loading()


if __name__ == "__main__":
    main()
