"""A scratch folder in which many variants of one model share a single copy of its weights."""

from __future__ import annotations

import contextlib
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from opgen.errors import Fault
from opgen.fusion.inference import KNOWN_DTYPES, Observed
from opgen.models import stand_ins, wire
from opgen.models.files import tensors_in, weight_files
from opgen.running.sessions import Feed, Refusal, opened, options_for, results_of

_WEIGHTS, _PAGE, _CHUNK = "opgen-weights", 4096, 1 << 22
_DTYPE_NAMES = {"float": "float32", "double": "float64"}


class Workbench:
    def __init__(self, model: onnx.ModelProto, path: Path, folder: Path, threads: int) -> None:
        """Points the model at the copy."""
        self._path, self._folder, self.threads = path, folder, threads
        self.packages: list[ModuleType] = []
        self._stand_ins: dict[str, TensorProto] = {}
        for name in weight_files(model):
            if ".." in Path(name).parts or Path(name).is_absolute():
                raise Fault(f"{path} keeps its weights in {name!r}, which is outside its folder")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path.parent / name, folder / name)
        with path.open("rb") as source, (folder / _WEIGHTS).open("xb") as weights:
            for tensor in tensors_in(model):
                if place := stand_ins.place_of(tensor):
                    start = weights.seek(-weights.tell() % _PAGE, 1)
                    _copy_data(source, place, weights)
                    self._stand_ins[str(start)] = TensorProto.FromString(tensor.SerializeToString())
                    del tensor.external_data[:]
                    for key, value in {"location": _WEIGHTS, "offset": start, "length": weights.tell() - start}.items():
                        tensor.external_data.add(key=key, value=str(value))

    def restore(self, model: onnx.ModelProto) -> None:
        """Points it at the original's weights again."""
        for tensor in tensors_in(model):
            if (entries := {each.key: each.value for each in tensor.external_data}).get("location") == _WEIGHTS:
                tensor.CopyFrom(self._stand_ins[entries["offset"]])

    def session(self, model: onnx.ModelProto, is_optimised: bool = True) -> Any:
        options, file = options_for(self.threads), self._folder / "opgen-variant.onnx"
        if not is_optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_cpu_mem_arena = options.enable_mem_pattern = False
            # Each `Shape` then runs at once, and does not keep its tensor in memory.
            options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
            options.add_session_config_entry("session.disable_prepacking", "1")
        file.write_bytes(model.SerializeToString())
        return opened(file, options, self.packages, self._path)

    def _showing(self, model: onnx.ModelProto, tensors: Iterable[str], nodes: Iterable[onnx.NodeProto] = ()) -> Any:
        variant = onnx.ModelProto()
        variant.CopyFrom(model)
        variant.graph.node.extend(nodes)
        own = {each.name for each in model.graph.output}
        variant.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in dict.fromkeys(tensors) if name not in own
        )
        if all(each.domain not in ("", "ai.onnx") for each in variant.opset_import):
            variant.opset_import.add(domain="", version=13)
        return self.session(variant, is_optimised=False)

    def tensors(self, model: onnx.ModelProto, names: Sequence[str], feed: Feed) -> dict[str, Any]:
        inner = [name for name in dict.fromkeys(names) if name not in feed]
        return {
            **feed,
            **dict(zip(inner, self._showing(model, inner).run(inner, dict(feed)) if inner else (), strict=True)),
        }

    def observed(self, model: onnx.ModelProto, feeds: list[Feed], help: str | None) -> dict[str, Observed]:
        """Of every tensor of an ordinary dtype. A feed after the first is dropped if the model refuses it."""
        made = [name for node in model.graph.node for name in node.output if name]
        session = self._showing(model, made)
        declared = {}
        for each in (*session.get_outputs(), *session.get_inputs(), *session.get_overridable_initializers()):
            if (found := re.fullmatch(r"tensor\((\w+)\)", each.type)) and _DTYPE_NAMES.get(
                found[1], found[1]
            ) in KNOWN_DTYPES:
                declared[each.name] = _DTYPE_NAMES.get(found[1], found[1]), each.shape
        del session
        shapes = {f"{stand_ins.PLACE}{at}": name for at, name in enumerate(declared)}
        session = self._showing(
            model, shapes, (helper.make_node("Shape", [name], [key]) for key, name in shapes.items())
        )
        runs: list[Feed] = []
        for feed in list(feeds):
            with contextlib.suppress(Refusal) if runs else contextlib.nullcontext():
                runs.append(results_of(session, feed, self._path, help, list(shapes)))
        del feeds[len(runs) :]
        return {
            name: Observed(*declared[name], [tuple(map(int, run[key])) for run in runs]) for key, name in shapes.items()
        }


def _copy_data(source: BinaryIO, place: range, target: BinaryIO) -> None:
    raw = [each.value for each in wire.fields(source, place) if each.number == TensorProto.RAW_DATA_FIELD_NUMBER]
    if raw and raw[-1]:
        target.writelines(
            wire.read(source, raw[-1][start : start + _CHUNK]) for start in range(0, len(raw[-1]), _CHUNK)
        )
    else:
        target.write(
            numpy_helper.from_array(numpy_helper.to_array(TensorProto.FromString(wire.read(source, place)))).raw_data
        )
