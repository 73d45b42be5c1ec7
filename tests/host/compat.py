"""Runs one built library on each minor release of ONNX Runtime, and its package on the oldest and newest onnx."""

import argparse
import os
import re
import subprocess
import sys

import signature_cases
from support import ROOT, SPECS

import opgen
from host.running import build_host, run_trials, runtime_library, work_folder
from host.trials import BODIES, catalogue_trials, signature_trials
from opgen.toolchain.programs import compiler

_OLDEST = {"onnxruntime": (1, 19), "onnx": (1, 19)}
_TESTS = {
    "onnxruntime": [
        "tests/test_runtime_faults.py",
        "tests/test_runtime_inference.py",
        "tests/test_runtime_library.py",
        "tests/test_cpp_bodies.py",
        "tests/test_sessions.py",
        "tests/test_signatures.py",
    ],
    "onnx": ["tests/test_runtime_faults.py", "tests/host/check_onnx.py"],
}
_TOO_OLD = ["1.17.3", "1.18.1"]
_PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]


def releases(name):
    """The last release of each supported minor version."""
    listing = subprocess.run([*_PIP, "index", "versions", name], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"(\d+)\.(\d+)\.(\d+)", listing.partition("Available versions:")[2].splitlines()[0])
    last = {version[:2]: version for version in sorted(tuple(map(int, each)) for each in found)}
    return [".".join(map(str, version)) for minor, version in last.items() if minor >= _OLDEST[name]]


def installed(name, version):
    """A folder that, first on the path, puts this release in place of the environment's own."""
    folder = work_folder("releases") / f"{name}-{version}"
    if not any(folder.glob("*.dist-info")):
        arguments = [
            "install",
            "-q",
            "--upgrade",
            "--no-deps",
            "--no-compile",
            "--only-binary=:all:",
            "--target",
            folder,
        ]
        subprocess.run([*_PIP, *arguments, f"{name}=={version}"], check=True)
    return folder


def run_tests(name, version, folder):
    code = f"import sys, pytest, {name}; assert {name}.__version__ == {version!r}; sys.exit(pytest.main(sys.argv[1:]))"
    result = subprocess.run(
        [sys.executable, "-c", code, "-q", "--tb=short", "-p", "no:cacheprovider", *_TESTS[name]],
        cwd=ROOT,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [folder, ROOT]))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    summary = f"status {result.returncode}\n{result.stdout}" if result.returncode else result.stdout.splitlines()[-1]
    print(f"{name} {version}, from Python: {summary}", flush=True)
    return not result.returncode


def is_refused(library, version):
    """These wheels have no C library, and need NumPy 1."""
    folders = [installed("onnxruntime", version), installed("numpy", "1.26.4")]
    code = "import sys, onnxruntime; onnxruntime.SessionOptions().register_custom_ops_library(sys.argv[1])"
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [sys.executable, "-c", code, library]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120, check=False)
    refused = f"needs ONNX Runtime 1.19 or later, but this is {version}" in result.stderr
    print(f"onnxruntime {version}: {'refused' if refused else result.stderr or 'accepted'}", flush=True)
    return refused


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ends", action="store_true", help="only the oldest and the newest ONNX Runtime")
    only_ends = parser.parse_args().ends
    library, _ = (opgen.load(specs).library_path() for specs in (SPECS, BODIES))
    host, trials, passed = build_host(work_folder("x86"), compiler()), catalogue_trials(), []
    signatures = signature_trials()
    passed += [is_refused(library, version) for version in _TOO_OLD]
    for name in _OLDEST:
        versions = releases(name)
        for version in [versions[0], versions[-1]] if only_ends or name == "onnx" else versions:
            folder = installed(name, version)
            if name == "onnxruntime":
                command = [host, library, runtime_library(folder / name)]
                passed.append(run_trials(f"{name} {version}, from C++", command, trials))
                command[1], has_strings = signature_cases.load().library_path(), int(version.split(".")[1]) >= 25
                readable = [each for each in signatures if has_strings or "words" not in each.case.attributes]
                passed.append(run_trials(f"{name} {version}, signatures", command, readable))
            passed.append(run_tests(name, version, folder))
    return all(passed)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
