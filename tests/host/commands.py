"""opgen's own commands, as run by some Python that has no compiler but zig."""

import shutil
import sys
from pathlib import Path

from fusing.examples import layers, saved
from support import files_in, run

_LOAD = """
import numpy as np, opgen
from onnx import parser
ops = opgen.load("specs", isa="native")
[opset] = ops.opset_imports()
model = parser.parse_model(
    f'<ir_version: 10, opset_import: ["": 18, "{opset.domain}": 1]> '
    f"g (float[1, 2] x) => (float[1, 2] y) {{ y = {opset.domain}.L2Normalize(x) }}"
)
np.testing.assert_allclose(ops.session(model).run(None, {"x": np.float32([[3, 4]])})[0], [[0.6, 0.8]], rtol=1e-5)
"""


def native(*arguments, cwd, env=None):
    return run([sys.executable, *arguments], cwd=cwd, env=env)


class Project:
    def __init__(self, python, parent):
        """`python` runs its arguments in `cwd`."""
        self.python, self.folder = python, parent / "mes opérations à part"
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def run(self, *arguments, status=0):
        result = self.python(*map(str, arguments), cwd=self.folder)
        output = result.stdout + result.stderr
        assert result.returncode == status and "Traceback" not in output, f"{arguments}: {result.returncode}\n{output}"
        return output

    def opgen(self, *arguments, **options):
        return self.run("-m", "opgen", *arguments, **options)

    def write(self, specs):
        """Starts a project, and generates it and a copy of `specs`."""
        self.opgen("init")
        shutil.copytree(specs, self.folder / "others")
        self.opgen("generate", "others", "-o", "générés")
        self.opgen("generate")

    def check_and_diff(self):
        saved(layers(1), self.folder / "modèle.onnx")
        self.opgen("check", "modèle.onnx")
        self.opgen("diff", "specs", "specs")
        assert "L2Normalize" in self.opgen("diff", "specs", "others", status=1)

    def build_and_load(self):
        library = self.opgen("build", "--isa", "native", "--no-backward").strip()
        assert "build" in library and any(self.folder.glob("build/python/*/lib*.*"))
        self.run("-c", _LOAD)

    def test_package_and_fuse(self):
        self.opgen("test", "--isa", "native")
        self.opgen("package")
        [wheel] = self.folder.glob("dist/*.whl")
        self.opgen("fuse", "modèle.onnx", "-o", "fusé", "--all", "--shape", "batch=2,length=3")
        assert list(Path(self.folder, "fusé/specs").glob("*_*.yaml"))
        return wheel


def check_same_bytes(project, parent, specs):
    here = Project(native, parent)
    for each in (project, here):
        each.write(specs)
    found, wanted = files_in(project.folder), files_in(here.folder)
    assert found == wanted, [path for path in {*found, *wanted} if found.get(path) != wanted.get(path)]
