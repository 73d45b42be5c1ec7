"""Helpers that tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from onnx import helper

from opgen.verify.subject import session_options

ROOT = Path(__file__).resolve().parent.parent
SPECS = ROOT / "specs"
ISAS = ("baseline", "avx2", "avx512")


def twofold(name="Twofold", extra=""):
    """The spec of `y = 2 * x` under any name."""
    signature = "types: {T: [float32, float64]}\ninputs: {x: T}\noutputs: {y: T}\n"
    return f"name: {name}\n{extra}{signature}compute: y = 2 * x\n"


def write_specs(folder, name, text, **files):
    """A project of its own, with `text` as its one spec file. Each project in a process needs its own `name`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "opgen.yaml").write_text(f"name: {name}\ndomain: test.{name}\n")
    for file, content in {"ops.yaml": text, **files}.items():
        (folder / file).write_text(textwrap.dedent(content).lstrip("\n"), encoding="utf-8")
    return folder


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run(command, cwd=None, env=None, timeout=600):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]), **(env or {})}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=timeout, check=False
    )


def opgen_command(*arguments, **options):
    """Runs the real command line. No outcome may be a traceback."""
    result = run([sys.executable, "-m", "opgen", *arguments], **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def python(code, *arguments, **options):
    """Runs code in a process of its own, which must succeed, and returns what it printed."""
    result = run([sys.executable, "-c", textwrap.dedent(code), *arguments], **options)
    assert result.returncode == 0, f"status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def model_of(ops, nodes, inputs, outputs, opset=20, **graph_options):
    """`inputs` and `outputs` are ValueInfoProtos."""
    graph = helper.make_graph(nodes, "test", inputs, outputs, **graph_options)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset), *ops.opset_imports()], ir_version=10)


def declared(name, dtype, shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def single_node_model(ops, function, arrays, output_count=1, **attributes):
    """A model of one node, and its feed. None among `arrays` omits that input."""
    names = ["" if array is None else f"in{position}" for position, array in enumerate(arrays)]
    feed = {name: np.asarray(array) for name, array in zip(names, arrays, strict=True) if name}
    outputs = [f"out{position}" for position in range(output_count)]
    node = getattr(ops.nodes, function)(names, outputs, **attributes)
    inputs = [declared(name, array.dtype, [None] * array.ndim) for name, array in feed.items()]
    return model_of(ops, [node], inputs, [helper.make_empty_tensor_value_info(name) for name in outputs]), feed


def run_op(ops, function, *arrays, output_count=1, threads=1, **attributes):
    """The outputs of one node in ONNX Runtime: an array, or a list of them if there are several."""
    model, feed = single_node_model(ops, function, arrays, output_count, **attributes)
    outputs = ops.session(model, session_options(threads)).run(None, feed)
    return outputs[0] if output_count == 1 else outputs
