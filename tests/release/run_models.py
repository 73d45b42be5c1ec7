"""Runs each stored model in a folder on a built `opgen_ops`, compares its outputs, and prints its name."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import opgen_ops

options = onnxruntime.SessionOptions()
options.register_custom_ops_library(opgen_ops.library_path())
for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
    stored = np.load(path.with_suffix(".npz"))
    sessions = [opgen_ops.session(path), onnxruntime.InferenceSession(path, options)]
    if path.stem == "portable":
        sessions.append(onnxruntime.InferenceSession(path))
    for session in sessions:
        results = session.run(None, {each.name: stored[each.name] for each in session.get_inputs()})
        for output, result in zip(session.get_outputs(), results, strict=True):
            wanted, place = stored[output.name], f"{output.name} of {path.name}"
            if wanted.dtype.kind == "f":
                assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), place
                np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-5, err_msg=place)
            else:
                assert result.tolist() == wanted.tolist(), place
    print(path.stem)
