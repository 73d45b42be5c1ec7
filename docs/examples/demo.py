"""Runs RmsNorm from build/python beside the same math in standard ONNX ops. `make demo` builds it and runs this."""

import sys
import timeit

import numpy as np
import onnx.parser
import onnxruntime

sys.path.insert(0, "build/python")
import opgen_ops as ops

MODEL = """
<ir_version: 10, opset_import: ["": 18, "ai.opgen": 1]>
rms_norm (float[N, 768] x, float[768] weight) => (float[N, 768] y) {{ {} }}
"""
CUSTOM = "y = ai.opgen.RmsNorm(x, weight)"
STANDARD = """
    last = Constant<value_ints = [-1]>()
    epsilon = Constant<value_float = 0.000001>()
    squares = Mul(x, x)
    mean = ReduceMean(squares, last)
    padded = Add(mean, epsilon)
    root = Sqrt(padded)
    scale = Reciprocal(root)
    unit = Mul(x, scale)
    y = Mul(unit, weight)
"""

rng = np.random.default_rng(0)
feed = {"x": rng.standard_normal((128, 768), np.float32), "weight": rng.standard_normal(768, np.float32)}
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1


def run(body):
    session = ops.session(onnx.parser.parse_model(MODEL.format(body)), options)
    return session.run(None, feed)[0], min(timeit.repeat(lambda: session.run(None, feed), number=20, repeat=50)) / 20


(ours, our_time), (theirs, their_time) = run(CUSTOM), run(STANDARD)
np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
print(f"RmsNorm of 128 x 768 on one thread, {ops.isa()}; the results differ by at most {abs(ours - theirs).max():.1e}")
print(f"  standard ops  {their_time * 1e6:6.1f} microseconds")
print(f"  opgen         {our_time * 1e6:6.1f} microseconds, {their_time / our_time:.1f}x as fast")
