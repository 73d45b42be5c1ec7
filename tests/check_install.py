"""Installs opgen as a user would, away from the checkout, then generates, builds and runs an op with each install.

Run as `python tests/check_install.py [wheel] [git] [editable] [cmake]`. It needs a package index for the build
backend. opgen's own dependencies are borrowed from the environment that runs it. `git` installs the last commit.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from support import ROOT, write_specs

from opgen.toolchain.headers import HEADER_SETS, include_folder
from opgen.toolchain.programs import build_tool

SPEC = "name: Twice\ninputs: {x: float32}\noutputs: {y: float32}\ncompute: y = 2 * x\n"
RUN = """
import sys, numpy, onnx.parser, onnxruntime
model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["" : 20, "test.installed" : 1]>
    g (float[1] x) => (float[1] y) { y = test.installed.Twice(x) }''')
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(sys.argv[1])
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
assert session.run(None, {"x": numpy.float32([4])})[0] == 8
"""


def output(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(list(map(str, command)), cwd=cwd, env=environment, text=True).strip()


def install(how, folder):
    """Returns the new environment's folder of programs."""
    venv.create(folder / "env")
    python = folder / "env/bin/python"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    source = {"git": [f"git+{ROOT.as_uri()}"], "editable": ["--editable", ROOT]}.get(how)
    if source is None:
        output(*pip, "wheel", "--no-deps", ROOT, cwd=folder)
        source = folder.glob("opgen-*.whl")
    output(*pip, "--python", python, "install", "--no-deps", *source, cwd=folder)
    [packages] = folder.glob("env/lib/python*/site-packages")
    (packages / "zz_borrowed.pth").write_text(sysconfig.get_path("purelib"))
    templates = output(python, "-c", "from opgen.resources import TEMPLATES; print(TEMPLATES)", cwd=folder)
    assert Path(templates) == (ROOT / "templates" if how == "editable" else packages / "opgen/templates"), templates
    return python.parent


def check(how, folder):
    write_specs(folder / "specs", "installed", SPEC)
    if how == "cmake":
        output(sys.executable, "-m", "opgen", "generate", folder / "specs", "-o", folder / "generated", cwd=ROOT)
        variables = [f"-D{headers.variable}={include_folder(headers)}" for headers in HEADER_SETS]
        output(build_tool("cmake"), "-S", "generated", "-B", "build", *variables, cwd=folder)
        output(build_tool("cmake"), "--build", "build", cwd=folder)
        library = folder / "build/libinstalled.so"
    else:
        opgen = install(how, folder) / "opgen"
        output(opgen, "generate", "specs/", cwd=folder)
        if how == "editable":
            return
        library = output(opgen, "build", cwd=folder).splitlines()[-1]
    output(sys.executable, "-c", RUN, library, cwd=folder)


if __name__ == "__main__":
    for how in sys.argv[1:] or ("wheel", "git", "editable", "cmake"):
        with tempfile.TemporaryDirectory() as scratch:
            check(how, Path(scratch).resolve())
        print(f"{how}: ok", flush=True)
