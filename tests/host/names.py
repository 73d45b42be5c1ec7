"""Runs a custom op under each name that onnx and ONNX Runtime know, wherever the optimiser might mistake it."""

import argparse
import faulthandler
import multiprocessing
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.capi import _pybind_state

from host.name_patterns import PATTERNS
from host.running import work_folder
from opgen.runtime.python.sessions.mistaken_names import MISTAKEN_NAMES
from opgen.toolchain.headers import ONNX_RUNTIME, include_folder
from opgen.toolchain.programs import compiler

_DOMAIN = "any.name"
_NEUTRAL = "Neutral"
_HEADER = f'<ir_version: 8, opset_import: ["": 13, "{_DOMAIN}": 1]> pattern '
# Known only to builds for training, but the executor of every build looks for it.
_UNLISTED_NAMES = {"YieldOp"}
# Relu gets no warning at its spec. From 1.21 it is mistaken only between a quantized op and its QuantizeLinear.
_KNOWN_FAULTS = {
    ("Relu", "quantized conv, after b = Conv"),
    ("Relu", "float weights, after b = Gemm"),
    ("Relu", "quantized choice, after b = Where"),
}
_SECONDS_FOR_A_TRIAL = 60
_MOST_SHOWN = 3


@dataclass
class Trial:
    """`node` is the one custom node of `model`. `values` gives the type and shape of its tensors."""

    title: str
    model: onnx.ModelProto
    node: onnx.NodeProto
    feeds: dict
    values: dict

    def run(self, library, name):
        self.node.op_type = name
        tensors = [self.values[each] for each in [*self.node.input, *self.node.output]]
        types = [helper.np_dtype_to_tensor_dtype(tensor.dtype) for tensor in tensors]
        options = quiet_options()
        options.add_session_config_entry("op.name", name)
        options.add_session_config_entry("op.types", " ".join(map(str, types)))
        options.add_session_config_entry("op.shape", " ".join(map(str, tensors[-1].shape)))
        options.register_custom_ops_library(str(library))
        return run_model(self.model, self.feeds, options)


def build_library():
    source, library = Path(__file__).with_name("any_name.cc"), work_folder("names") / "any_name.so"
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,-z,nodelete"]
        flags += ["-isystem", include_folder(ONNX_RUNTIME)]
        subprocess.run([*compiler(), *flags, source, "-o", library], check=True)
    return library


def known_names():
    schemas = [*onnx.defs.get_all_schemas_with_history(), *_pybind_state.get_all_operator_schema()]
    kernels = _pybind_state.get_all_opkernel_def()
    return {schema.name for schema in schemas} | {kernel.op_name for kernel in kernels} | _UNLISTED_NAMES


def quiet_options():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return options


def run_model(model, feeds, options):
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, feeds)


def described(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def copy_of(model):
    return onnx.load_from_string(model.SerializeToString())


def parse_pattern(text):
    """The model, its feeds, and the value of each of its tensors."""
    model, random, feeds = onnx.parser.parse_model(_HEADER + text), np.random.default_rng(0), {}
    graph = model.graph
    for each in list(graph.input):
        dtype = helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
        shape = [dim.dim_value for dim in each.type.tensor_type.shape.dim]
        array = random.uniform(0.2, 1.2 if dtype == np.float32 else 50, shape).astype(dtype)
        if each.name.isupper():
            graph.input.remove(each)
            graph.initializer.append(numpy_helper.from_array(array, each.name))
        else:
            feeds[each.name] = array
    names = [name for node in graph.node for name in node.output]
    opened = copy_of(model)
    opened.graph.ClearField("output")
    opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = dict(zip(names, run_model(opened, feeds, quiet_options()), strict=True))
    for each in graph.output:
        each.CopyFrom(described(each.name, values[each.name]))
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return model, feeds, values | feeds | constants


def in_place_of(title, model, feeds, values, place):
    """The custom op takes over a node's inputs, attributes and output."""
    model = copy_of(model)
    node = model.graph.node[place]
    title, output = f"{title}, as {node.output[0]} = {node.op_type}", node.output[0]
    node.domain = _DOMAIN
    model.graph.value_info.append(described(output, values[output]))
    return Trial(title, model, node, feeds, values)


def after(title, model, feeds, values, place):
    """The custom op, with one input and no attributes, stands between a node and its readers."""
    model = copy_of(model)
    nodes = model.graph.node
    title, output = f"{title}, after {nodes[place].output[0]} = {nodes[place].op_type}", nodes[place].output[0]
    nodes[place].output[0] = "before"
    nodes.insert(place + 1, helper.make_node(_NEUTRAL, ["before"], [output], domain=_DOMAIN))
    model.graph.value_info.append(described(output, values[output]))
    return Trial(title, model, nodes[place + 1], feeds, values | {"before": values[output]})


def in_body(title, model, feeds, values):
    """The custom op gives a loop's next state."""
    model = copy_of(model)
    node = model.graph.node[0].attribute[0].g.node[-1]
    node.domain = _DOMAIN
    return Trial(f"{title}, in the body", model, node, feeds, dict.fromkeys([*node.input, *node.output], values["x"]))


def all_trials():
    for title, text in PATTERNS.items():
        pattern = (title, *parse_pattern(text))
        nodes = pattern[1].graph.node
        for place, node in enumerate(nodes):
            if node.op_type == "Loop":
                yield in_body(*pattern)
            elif len(node.output) == 1:
                yield in_place_of(*pattern, place)
                if place < len(nodes) - 1:
                    yield after(*pattern, place)


def fault(trial, expected, library, name):
    try:
        results = trial.run(library, name)
    except Exception as error:
        return f"error ({str(error).strip()[-100:]})"
    for result, wanted in zip(results, expected, strict=True):
        if result is None or result.shape != wanted.shape or not np.allclose(result, wanted, rtol=1e-5, atol=1e-6):
            return "wrong result"
    return None


def send_faults(pipe, cases, library, name):
    faulthandler.disable()
    # A crash is expected here, and so is its noise.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    for trial, expected in cases:
        signal.alarm(_SECONDS_FOR_A_TRIAL)
        pipe.send(fault(trial, expected, library, name))


def faults_under(name, cases, library):
    """Each trial's fault, or None. A new process goes on from where the last one died."""
    context, faults = multiprocessing.get_context("fork"), []
    while len(faults) < len(cases):
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=send_faults, args=(sender, cases[len(faults) :], library, name))
        child.start()
        sender.close()
        try:
            while len(faults) < len(cases):
                faults.append(receiver.recv())
        except EOFError:
            faults.append("crash")
        child.join()
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="try only these, and show every fault")
    chosen = parser.parse_args().names
    names = chosen or sorted(known_names() | set(MISTAKEN_NAMES) | {f"_{name}" for name in MISTAKEN_NAMES})
    library = build_library()
    cases = [(trial, trial.run(library, _NEUTRAL)) for trial in all_trials()]
    print(f"onnxruntime {onnxruntime.__version__}: {len(names)} names, each in {len(cases)} models", flush=True)
    mistaken = set()
    for name in names:
        pairs = zip(cases, faults_under(name, cases, library), strict=True)
        faults = {trial.title: found for (trial, _), found in pairs if found}
        if faults:
            lines = [f"  {title}: {found}" for title, found in faults.items()]
            print(f"{name}: {len(faults)} faults", *(lines if chosen else lines[:_MOST_SHOWN]), sep="\n", flush=True)
        if any((name, title) not in _KNOWN_FAULTS for title in faults):
            mistaken.add(name)
    print("Listed, but not mistaken here:", *sorted(set(MISTAKEN_NAMES) & set(names) - mistaken))
    missing = sorted(mistaken - set(MISTAKEN_NAMES))
    if missing:
        print("Mistaken, but not listed:", *missing, file=sys.stderr)
    return not missing


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
