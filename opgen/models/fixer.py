"""Mends what can be mended without changing what a model computes."""

from __future__ import annotations

import onnx

from opgen.models import plain_sessions, runtime_schemas, value_types
from opgen.models.known_ops import ANY_OPSET, KnownOps, plain_domain, show_domain
from opgen.models.node_rules import ONNX_ERRORS
from opgen.models.survey import Survey, imported
from opgen.runtime.python.onnx.inlining import inline
from opgen.runtime.python.onnx.protos import all_nodes, every_node, subgraphs
from opgen.wording import counted

Holder = onnx.ModelProto | onnx.FunctionProto

_OLDEST_OPSET = 7
_INFERENCE_ROUNDS = 8


def fix(model: onnx.ModelProto, known: KnownOps) -> list[str]:
    """Changes `model`, and says how."""
    done: list[str] = []
    holders: list[Holder] = [model, *model.functions]
    for holder in holders:
        done += _move_custom_nodes(holder, model, known)
    for holder in holders:
        done += _add_imports(holder, model, known)
    done += lower_shared_imports(model, known)
    if plain_sessions.untyped_calls(model, known) and not _has_problems(model, known):
        done += [f"wrote out the calls of function `{name}`" for name in inline(model, known.is_custom)]
    before = _stated_types(model)
    _store_shapes(model, known)
    if stored := len(_stated_types(model) - before):
        done.append(f"stored the inferred types and shapes of {counted(stored, 'value')}")
    return done


def lower_shared_imports(model: onnx.ModelProto, known: KnownOps) -> list[str]:
    """The runtime's own domains have one opset, though the library lets a model import any."""
    entries = [entry for holder in [model, *model.functions] for entry in holder.opset_import]
    entries = [entry for entry in entries if entry.domain in known.shared_domains() and entry.version > 1]
    for entry in entries:
        entry.version = 1
    return sorted({f"lowered the import of {show_domain(entry.domain)} to opset 1" for entry in entries})


def _has_problems(model: onnx.ModelProto, known: KnownOps) -> bool:
    return bool(Survey(model, known).problems)


def _nodes(holder: Holder) -> list[onnx.NodeProto]:
    return list(all_nodes(holder.graph.node if isinstance(holder, onnx.ModelProto) else holder.node))


def _where(holder: Holder) -> str:
    return "" if isinstance(holder, onnx.ModelProto) else f" in function `{holder.name}`"


def _move_custom_nodes(holder: Holder, model: onnx.ModelProto, known: KnownOps) -> list[str]:
    opset = {**imported(model), **imported(holder)}.get("", ANY_OPSET)
    functions = {each.name for each in model.functions if not plain_domain(each.domain)}
    moved = {}
    for node in _nodes(holder):
        is_unknown = not (
            plain_domain(node.domain) or known.schema("", node.op_type, opset) or node.op_type in functions
        )
        if is_unknown and (spec := known.spec_named(node.op_type)):
            node.domain = moved[node.op_type] = spec.definition.domain
    return [f"moved `{name}` to {show_domain(domain)}{_where(holder)}" for name, domain in moved.items()]


def _add_imports(holder: Holder, model: onnx.ModelProto, known: KnownOps) -> list[str]:
    # A function's opsets must agree with the model's.
    elsewhere = {domain: opset for each in model.functions for domain, opset in imported(each).items()}
    elsewhere |= imported(model)
    least: dict[str, int] = {}
    for node in _nodes(holder):
        domain = plain_domain(node.domain)
        spec = known.spec(domain, node.op_type)
        least[domain] = max(least.get(domain, 0), spec.definition.version if spec else 0)
    if holder is model and any(known.spec(each.domain, each.op_type) for each in every_node(model)):
        least = dict.fromkeys(known.shared_domains(), 0) | least
    done = []
    for domain, needed in least.items():
        entry = next((each for each in holder.opset_import if plain_domain(each.domain) == domain), None)
        if entry is None:
            opset = elsewhere.get(domain) or known.spec_opsets.get(domain) or _likeliest_opset(domain, model, known)
            entry = holder.opset_import.add(domain=domain, version=max(opset, needed))
            done.append(f"imported opset {entry.version} of {show_domain(domain)}{_where(holder)}")
        elif entry.version < needed:
            entry.version = needed
            done.append(f"raised the import of {show_domain(domain)} to opset {needed}{_where(holder)}")
    return done


def _likeliest_opset(domain: str, model: onnx.ModelProto, known: KnownOps) -> int:
    """The newest one that the nodes fit best."""
    if not any(schema.domain == domain for schema in onnx.defs.get_all_schemas()):
        return 1

    def problems(opset: int) -> int:
        trial = onnx.ModelProto()
        trial.CopyFrom(model)
        trial.opset_import.add(domain=domain, version=opset)
        return len(Survey(trial, known).problems)

    return min(range(runtime_schemas.newest_opset(domain), 0 if domain else _OLDEST_OPSET - 1, -1), key=problems)


def _stated_types(model: onnx.ModelProto) -> set[tuple[str, str]]:
    graphs = [model.graph, *(graph for node in _nodes(model) for graph in subgraphs(node))]
    return {(each.name, value_types.show(each.type)) for graph in graphs for each in [*graph.value_info, *graph.output]}


def _store_shapes(model: onnx.ModelProto, known: KnownOps) -> None:
    """Only onnx follows sizes through `Shape` into `Reshape`, and only the survey knows the specs. They take turns."""
    for _ in range(_INFERENCE_ROUNDS):
        if _has_problems(model, known):
            return
        try:
            inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
        except ONNX_ERRORS:
            return
        if _stated_types(inferred) == _stated_types(model):
            return
        model.CopyFrom(inferred)
