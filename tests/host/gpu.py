"""Everything that needs a GPU. It installs nothing, and runs the steps that are named, or all of them."""

import argparse
import shutil
import subprocess
import sys

from support import ROOT

from opgen.verify.cuda_routes import find_route

_TEST = [sys.executable, "-m", "opgen", "test", "--cuda"]
_FUZZ = [sys.executable, "-m", "fuzz", "--cuda"]
_SANITIZER = ["compute-sanitizer", "--error-exitcode=1", "--target-processes=all"]
STEPS = {
    "catalogue": [[*_TEST, "specs"], [*_TEST, "tests/cuda"]],
    "streams": [[sys.executable, "-m", "host.gpu_streams"]],
    "fuzz": [[*_FUZZ, "--count", "500"], [*_FUZZ, "--count", "200", "--seed", "700", "--gradients"]],
    "sanitize": [[*_SANITIZER, f"--tool={tool}", *_TEST, "specs"] for tool in ("memcheck", "racecheck", "synccheck")],
    "bench": [[sys.executable, "benchmarks/gpu.py"]],
}


def main():
    parser = argparse.ArgumentParser(prog="python -m host.gpu", description=__doc__)
    parser.add_argument("--only", choices=STEPS, action="append", help="may be repeated")
    steps, route, failed = parser.parse_args().only or list(STEPS), find_route(), []
    if route.is_emulated or not route.torch_device:
        return "error: this needs a GPU, and a torch that is built for CUDA"
    for step in steps:
        if step == "sanitize" and not shutil.which(_SANITIZER[0]):
            print("skipped sanitize: compute-sanitizer is not on the PATH")
            continue
        print(f"== {step}, {route}", flush=True)
        if any([subprocess.run(command, cwd=ROOT, check=False).returncode for command in STEPS[step]]):  # noqa: C419
            failed.append(step)
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
