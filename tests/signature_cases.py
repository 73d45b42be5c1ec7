"""The project whose ops have each kind of signature, and plain sessions on them."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support import ROOT, declared, model_of

import opgen
from opgen.verify.raw_values import HAS_RAW_MEMORY, from_value, needs_raw_memory, to_value
from opgen.verify.subject import session_options

SIGNATURES = ROOT / "tests" / "signatures"
RUNTIME = tuple(map(int, onnxruntime.__version__.split(".")[:2]))


def load():
    return opgen.load(SIGNATURES)


def raw_node(name, inputs, outputs, **attributes):
    """With none of the package's checks."""
    return helper.make_node(name, inputs, outputs, "the_node", domain="test.signatures", **attributes)


def plain_session(ops, model, threads=1):
    options = session_options(threads)
    options.register_custom_ops_library(ops.library_path())
    source = model.SerializeToString() if hasattr(model, "SerializeToString") else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def model_for(ops, node, feed, outputs=None):
    """`outputs` has the dtypes that the model declares, by name."""
    inputs = [declared(name, array.dtype, [None] * array.ndim) for name, array in feed.items()]
    made = [
        declared(name, outputs[name]) if name in (outputs or {}) else helper.make_empty_tensor_value_info(name)
        for name in node.output
    ]
    return model_of(ops, [node], inputs, made, opset=21)


def run_node(ops, node, feed, outputs=None):
    """Tensors cross as raw memory, which onnx packs and unpacks."""
    session = plain_session(ops, model_for(ops, node, feed, outputs))
    if not needs_raw_memory(session):
        return session.run(None, feed)
    if not HAS_RAW_MEMORY:
        pytest.skip("this runtime's Python cannot make a narrow tensor")
    return [from_value(each) for each in session.run_with_ort_values(None, {n: to_value(a) for n, a in feed.items()})]


def run_with_weights(ops, node, feed, weights):
    model = model_for(ops, node, feed)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return plain_session(ops, model).run(None, feed)


def texts(*words):
    return np.array(words, object)
