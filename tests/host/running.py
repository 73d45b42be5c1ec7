"""Builds the host, and has it make calls."""

import os
import subprocess
import sys
from pathlib import Path

from host.wire import decode_results
from opgen.toolchain.headers import ONNX_RUNTIME, include_folder
from opgen.toolchain.places import cache_folder

_MOST_SHOWN = 10


def work_folder(name):
    """It is kept, so that a second run rebuilds only what changed."""
    folder = cache_folder() / "checks" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build_host(folder, compiler, is_for_windows=False):
    source, program = Path(__file__).with_name("host.cc"), folder / ("host.exe" if is_for_windows else "host")
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-isystem", include_folder(ONNX_RUNTIME)]
    subprocess.run(
        [*compiler, *flags, source, "-o", program, *([] if is_for_windows else ["-ldl", "-pthread"])], check=True
    )
    return program


def runtime_library(package):
    """The C library in an installed onnxruntime package's folder."""
    return next(Path(package).glob("capi/libonnxruntime.so.*"))


def run_trials(title, command, trials, isa=None, env=None):
    """Prints how it went, and returns whether all went well. `isa` is the set that the library must choose."""
    calls = b"".join(trial.call for trial in trials)
    result = subprocess.run(
        command, input=calls, capture_output=True, env={**os.environ, **(env or {})}, timeout=3600, check=False
    )
    chosen, results = decode_results(result.stdout)
    pairs = zip(trials, results, strict=False)
    problems = [f"{trial}: {problem}" for trial, outcome in pairs if (problem := trial.problem(*outcome))]
    if result.returncode or len(results) != len(trials):
        place = f"in {trials[len(results)]}" if len(results) < len(trials) else "at exit"
        problems.insert(0, f"status {result.returncode} {place}\n{result.stderr.decode(errors='replace')[:6000]}")
    if isa not in (None, chosen):
        problems.insert(0, f"the library chose {chosen}, not {isa}")
    print(f"{title}, {chosen}: {len(results)} calls, {len(problems)} problems", flush=True)
    for problem in problems[:_MOST_SHOWN]:
        print(f"  {problem}", file=sys.stderr)
    return not problems
