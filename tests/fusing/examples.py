"""Small models for the tests of `fuse`, `profile` and `compare`."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from opgen.analysis import analyse
from opgen.fusion.pipeline import Fusing, Settings
from opgen.fusion.project import Project
from opgen.running.feeds import feed_for
from opgen.running.sessions import sound_model

WIDTH = 384


def parsed(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return model


def saved(model, path, **options):
    onnx.save(model, path, **options)
    return path


def layers(count, epsilons=(1e-6,)):
    """Each is a written-out norm, and two products with a written-out activation between them."""
    rng, weights, body = np.random.default_rng(0), {}, ""
    for at in range(count):
        weights[f"gain{at}"] = rng.uniform(0.5, 1.5, WIDTH).astype(np.float32)
        weights[f"w{at}"] = (rng.standard_normal((WIDTH, WIDTH)) / 20).astype(np.float32)
        weights[f"e{at}"] = np.array(epsilons[at % len(epsilons)], np.float32)
        body += f"""
            squares{at} = Mul(x{at}, x{at})
            mean{at} = ReduceMean(squares{at}, last)
            padded{at} = Add(mean{at}, e{at})
            root{at} = Sqrt(padded{at})
            unit{at} = Div(x{at}, root{at})
            scaled{at} = Mul(gain{at}, unit{at})
            h{at} = MatMul(scaled{at}, w{at})
            gate{at} = Sigmoid(h{at})
            active{at} = Mul(h{at}, gate{at})
            x{at + 1} = MatMul(active{at}, w{at})"""
    signature = f"(float[batch, length, {WIDTH}] x0) => (float[batch, length, {WIDTH}] x{count})"
    return parsed(f"g {signature} <int64[1] last = {{-1}}> {{ {body} }}", **weights)


def planned(model, shape, specs=None, keeps_all=False):
    """All that comes before compiling: the fusions of the first cut, the project, and the outcome."""
    with tempfile.TemporaryDirectory() as folder:
        path = model if isinstance(model, Path) else saved(model, Path(folder, "model.onnx"))
        given, light = specs and analyse(specs), sound_model(path)
        project, settings = Project(Path(folder), given), Settings(path, given, bool(given), keeps_all)
        fusing = Fusing(light, feed_for(light, None, shape), project, settings, Path(folder))
        return fusing.cuts[0], project, fusing.outcome
