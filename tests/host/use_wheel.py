"""Run where the wheel of `cross.py` is installed, with nothing of opgen's: right values, and errors for faults."""

import sys

import numpy as np
import onnx.parser
import opgen_ops as ops


def run(node, w=(1, 2)):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 18, "ai.opgen": 1]>
        g (float[N, D] x, float[W] w) => (float[N, D] y) {{ y = ai.opgen.{node}(x, w) }}""")
    return ops.session(model).run(None, {"x": np.float32([[3, 4]]), "w": np.float32(w)})[0]


def error_of(*arguments):
    try:
        run(*arguments)
    except Exception as error:
        return str(error)
    raise AssertionError(f"{arguments} gave no error")


assert ops.isa() == "baseline", "OPGEN_ISA was to cap it"
for arguments, words in [
    (["RmsNorm <epsilon = -1.0>"], "attribute 'epsilon' must be"),
    (['RmsNorm <epsilon = "small">'], "attribute 'epsilon' must have type float"),
    (["RmsNorm", (1, 2, 3)], "RmsNorm: input 'weight'"),
]:
    assert words in (error := error_of(*arguments)), error
np.testing.assert_allclose(run("RmsNorm"), np.float32([[3, 8]]) / np.sqrt(12.5), rtol=1e-5)
assert "opgen" not in sys.modules
