"""Made the stored files of release 0.1.0. They are the promise, so they are never made again by a later opgen.

In a clone, with RELEASE an empty folder:

    COMMIT=64ba47d53348a8ffe73e1524517fcfe2387b8fd0
    git archive $COMMIT specs generated docs/commands.md | xz -9 -T1 > tests/release/sources.tar.xz
    git archive $COMMIT | tar -x -C $RELEASE
    PYTHONPATH=$RELEASE:$RELEASE/tests python tests/release/record_models.py tests/release/models.tar.xz

Beside each model lies an .npz with its inputs and outputs, by name.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
from support import SPECS, single_node_model
from torch_cases import CASES, COMPUTE, OTHER_SIZES, Calls, export

import opgen


def exported(ops, cases, folder, dynamo):
    module = Calls(ops, cases)
    model = export(ops, module, module.inputs(), folder / "exported.onnx", dynamo, module.dynamic_axes())
    # These hold the paths of the machine.
    for part in [model.graph, *model.graph.node]:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    tensors = module.inputs(OTHER_SIZES)
    return model, {value.name: tensor.numpy() for value, tensor in zip(model.graph.input, tensors, strict=True)}


def anonymous(member):
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def record(folder, archive):
    ops = opgen.load(SPECS)
    math, math_feed = exported(ops, COMPUTE, folder, dynamo=True)
    models = {
        "dynamo": exported(ops, CASES, folder, dynamo=True),
        "torchscript": exported(ops, CASES, folder, dynamo=False),
        "portable": (ops.portable(math), math_feed),
        "strings": single_node_model(ops, "string_upper", [np.array(["Hello", "naïve", ""], object)]),
    }
    for name, (model, feed) in models.items():
        outputs = zip(model.graph.output, ops.session(model).run(None, feed), strict=True)
        arrays = feed | {value.name: array for value, array in outputs}
        onnx.save(model, folder / f"{name}.onnx")
        np.savez(
            folder / name, **{key: each.astype(str) if each.dtype == object else each for key, each in arrays.items()}
        )
        for file in (f"{name}.onnx", f"{name}.npz"):
            archive.add(folder / file, f"models/{file}", filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:xz") as output:
        record(Path(scratch), output)
