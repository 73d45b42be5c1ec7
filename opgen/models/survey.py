"""Walks every node of a model, in subgraphs and functions too, carrying types along and noting what it meets.

onnx's own checker and inference stop at their first error, and cannot say which node it was in.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import onnx
from onnx import FunctionProto, GraphProto, NodeProto, TensorProto, TypeProto, helper

from opgen.errors import suggest
from opgen.models import node_rules, runtime_schemas, value_types
from opgen.models.known_ops import ANY_OPSET, KnownOps, plain_domain, qualified, show_domain
from opgen.models.node_rules import Complaint, Verdict
from opgen.runtime.python.onnx.inlining import bind_attributes
from opgen.runtime.python.onnx.protos import all_nodes, subgraphs

FIX = "`opgen check --fix -o OUT`"
# Inference reads only constants such as shapes and axes, which are short.
_LARGEST_CONSTANT = 1024
_DEEPEST_CALL = 100

FunctionKey = tuple[str, str, str]


@dataclass(frozen=True)
class Problem:
    place: str
    message: str
    help: str | None = None


@dataclass(frozen=True)
class UnknownUse:
    """A node whose op nothing defines."""

    node: NodeProto
    opset: int | None
    inputs: list[TypeProto | None]
    outputs: list[TypeProto | None]


@dataclass(frozen=True)
class _Scope:
    holder: str
    """What imports the opsets: the model, or a function."""
    opsets: dict[str, int]
    within: str = ""
    types: ChainMap[str, TypeProto | None] = field(default_factory=ChainMap)
    constants: ChainMap[str, TensorProto] = field(default_factory=ChainMap)
    calls: tuple[FunctionKey, ...] = ()


def imported(holder: onnx.ModelProto | FunctionProto) -> dict[str, int]:
    return {plain_domain(entry.domain): entry.version for entry in holder.opset_import}


def _label(node: NodeProto, position: int) -> str:
    if node.name:
        return f"node '{node.name}' ({node.op_type})"
    output = next(filter(None, node.output), None)
    return f"node {position} ({node.op_type}{f', which makes {output!r}' if output else ''})"


class Survey:
    """Stores the types that it infers in the model's graphs.

    With `guess`, an undeclared output of an unknown op takes the dtype of its first input, so that later ones have one.
    """

    def __init__(self, model: onnx.ModelProto, known: KnownOps, guess: bool = False) -> None:
        self._known, self._guess = known, guess
        self._functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._called: dict[tuple[FunctionKey, tuple[bytes, ...]], Sequence[TypeProto | None]] = {}
        self._problems: dict[tuple[str, str], Problem] = {}
        self._complaints = 0
        self._seen: set[str] = set()
        self.unknown: list[UnknownUse] = []
        self.runtime_only: Counter[str] = Counter()
        self.from_specs: Counter[str] = Counter()
        self._graph(model.graph, _Scope("the model", imported(model)))
        for key in self._functions:
            self._function(key, None, [], ())
        self.problems = list(self._problems.values())

    def _report(self, place: str, complaints: Iterable[Complaint]) -> None:
        for message, help in complaints:
            self._complaints += 1
            self._problems.setdefault((place, message), Problem(place, message, help))

    def _graph(self, graph: GraphProto, outer: _Scope, passed: Sequence[TypeProto | None] = ()) -> None:
        scope = replace(outer, types=outer.types.new_child(), constants=outer.constants.new_child())
        overridable = {each.name for each in graph.input}
        for sparse in graph.sparse_initializer:
            scope.types[sparse.values.name] = helper.make_tensor_type_proto(sparse.values.data_type, sparse.dims)
        for tensor in graph.initializer:
            scope.types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            if tensor.name not in overridable:
                _keep_constant(scope, tensor.name, tensor)
        for position, value in enumerate(graph.input):
            # A body's inputs may change their shapes from one step to the next, but not their dtypes.
            given = value_types.dtype(passed[position]) if len(passed) == len(graph.input) else None
            scope.types[value.name] = _usable(value.type) or value_types.of_dtype(given)
        for name, count in Counter(node.name for node in graph.node if node.name).items():
            if count > 1:
                complaint = (f"{count} nodes have this name, which ONNX Runtime refuses", "rename all but one")
                self._report(f"node '{name}'{scope.within}", [complaint])
        self._nodes(graph.node, scope, [*graph.value_info, *graph.output])
        self._check_made([value.name for value in graph.output], scope)

        entries = {each.name for each in [*graph.value_info, *graph.output]}
        for node in graph.node:
            for name in node.output:
                if name not in entries and _usable(scope.types.get(name)):
                    graph.value_info.add(name=name)
        for value in [*graph.value_info, *graph.output]:
            if (found := _usable(scope.types.get(value.name))) and not value_types.conflict(value.type, found):
                value.type.CopyFrom(value_types.merge(value.type, found) or found)

    def _check_made(self, outputs: Iterable[str], scope: _Scope) -> None:
        for name in outputs:
            if name not in scope.types:
                self._report(f"output '{name}'{scope.within}", [("no node makes it", None)])

    def _nodes(self, nodes: Sequence[NodeProto], scope: _Scope, values: Iterable[onnx.ValueInfoProto]) -> None:
        declared = {value.name: value.type for value in values if value.type.WhichOneof("value")}
        made_here = {name for node in nodes for name in node.output}
        for position, node in enumerate(nodes):
            place = _label(node, position) + scope.within
            for name in node.input:
                if name in made_here and name not in scope.types and name:
                    self._report(place, [(f"it reads '{name}' before that is made", "sort the nodes topologically")])
                elif name and name not in scope.types:
                    help = suggest(name, [each for each in scope.types if each], "add it as an input or initializer")
                    self._report(place, [(f"it reads '{name}', which nothing makes", help)])
            outputs = self._node(node, place, scope, declared)
            for name, inferred in zip(node.output, [*outputs, *[None] * len(node.output)], strict=False):
                if not name:
                    continue
                if name in scope.types:
                    self._report(place, [(f"it makes '{name}', which already exists", "rename one of the two")])
                if value_types.conflict(declared.get(name), inferred):
                    stated, made = value_types.show(declared[name]), value_types.show(inferred)
                    message = f"it makes '{name}' as {made}, but the model declares {stated}"
                    self._report(place, [(message, f"declare it as {made}")])
                    scope.types[name] = _usable(declared[name])
                else:
                    scope.types[name] = _usable(value_types.merge(declared.get(name), inferred))
            if (node.domain, node.op_type, len(node.output), len(node.attribute)) == ("", "Constant", 1, 1):
                _keep_constant(scope, node.output[0], _constant_of(node.attribute[0]))

    def _node(
        self, node: NodeProto, place: str, scope: _Scope, declared: dict[str, TypeProto]
    ) -> Sequence[TypeProto | None]:
        domain, inputs = plain_domain(node.domain), [scope.types.get(name) for name in node.input]
        opset, before = scope.opsets.get(domain), self._complaints
        spec = self._known.spec(domain, node.op_type)
        schema = self._known.schema(domain, node.op_type, ANY_OPSET if opset is None else opset)
        if opset is None and self._is_new(f"{scope.holder} imports {domain}"):
            help = f"{FIX} adds it; in code, add `helper.make_opsetid({domain!r}, ...)` to `opset_import`"
            self._report(place, [(f"{scope.holder} has no opset import for {show_domain(domain)}", help)])
        for attribute in node.attribute:
            for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                inner = replace(scope, within=f" in `{attribute.name}` of {place}")
                self._graph(graph, inner, [] if domain else inputs)

        key = (node.domain, node.op_type, node.overload)
        if self._is_new(place):
            if schema and runtime_schemas.is_runtime_only(schema):
                self.runtime_only[qualified(domain, node.op_type)] += 1
            elif spec and key not in self._functions:
                self.from_specs[qualified(domain, node.op_type)] += 1
        outputs_declared: dict[str, TypeProto | None] = {name: declared.get(name) for name in node.output}
        if spec:
            verdict = node_rules.against_spec(node, spec, scope.types.new_child(outputs_declared))
            if opset is not None and opset < (since := spec.definition.version):
                message = f"it needs opset {since} of {show_domain(domain)}, but {scope.holder} imports {opset}"
                verdict.complaints.append((message, f"{FIX} raises the import"))
        elif schema and opset is None and not domain:
            # ONNX's ops change from opset to opset, so there is nothing to hold the node against.
            verdict = Verdict()
        elif schema:
            verdict = node_rules.against_schema(node, schema, scope.types)
            if not verdict.complaints and self._complaints == before:
                verdict = self._inferred(node, schema, scope) or verdict
        elif key in self._functions:
            verdict = self._call(key, node, inputs, scope)
        else:
            self.unknown.append(UnknownUse(node, opset, inputs, [declared.get(name) for name in node.output]))
            guessed = value_types.of_dtype(value_types.dtype(inputs[0])) if self._guess and inputs else None
            outputs = [None if name in declared else guessed for name in node.output]
            containers = node_rules.container_complaints(node, scope.types.new_child(outputs_declared))
            verdict = Verdict([self._why_unknown(domain, node.op_type, opset, scope), *containers], outputs)
        self._report(place, verdict.complaints)
        return verdict.outputs

    def _is_new(self, key: str) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _inferred(self, node: NodeProto, schema: onnx.defs.OpSchema, scope: _Scope) -> Verdict | None:
        """None where onnx lacks something that it needs."""
        everything = list(all_nodes([node]))
        used = {name for each in everything for name in each.input}
        used.update(value.name for each in everything for graph in subgraphs(each) for value in graph.output)
        types = {name: found for name in used if (found := scope.types.get(name)) is not None}
        if (
            not schema.has_type_and_shape_inference_function
            or any(name and name not in types and (name in scope.types or name in node.input) for name in used)
            or any(attribute.ref_attr_name for each in everything for attribute in each.attribute)
        ):
            return None
        verdict = node_rules.by_onnx_inference(node, schema, types, scope.constants, scope.opsets)
        # In a subgraph, onnx also fails on a value that merely has no known type.
        for graph in (graph for each in everything for graph in subgraphs(each)):
            typed = {value.name for value in [*graph.value_info, *graph.output] if _usable(value.type)}
            if verdict.complaints and any(name and name not in typed for each in graph.node for name in each.output):
                return None
        return verdict

    def _why_unknown(self, domain: str, name: str, opset: int | None, scope: _Scope) -> Complaint:
        message = f"unknown op `{name}` in {show_domain(domain)}"
        if not domain and (spec := self._known.spec_named(name)):
            return message, f"the specs have `{qualified(spec.definition.domain, name)}`; {FIX} moves the node there"
        if versions := self._known.versions(domain, name):
            if later := [each for each in versions if opset is not None and each > opset]:
                message = (
                    f"`{name}` needs opset {later[0]} of {show_domain(domain)}, but {scope.holder} imports {opset}"
                )
                return message, f"export the model at opset {later[0]} or later"
            return f"`{name}` was removed from {show_domain(domain)} after opset {versions[-1]}", "use its successor"
        draft = "`opgen init --from-model MODEL` drafts a spec for it"
        draft = draft if self._known.has_specs else f"give its spec with --specs; {draft}"
        match = self._known.nearest(domain, name, [key[:2] for key in self._functions])
        return message, f"did you mean `{match}`? Otherwise, {draft}" if match else draft

    def _call(self, key: FunctionKey, node: NodeProto, inputs: list[TypeProto | None], scope: _Scope) -> Verdict:
        function = self._functions[key]
        if key in scope.calls:
            return Verdict([(f"the function `{function.name}` calls itself", None)])
        if len(scope.calls) > _DEEPEST_CALL:
            return Verdict([(f"functions call each other more than {_DEEPEST_CALL} deep", None)])
        names = [*function.attribute, *(each.name for each in function.attribute_proto)]
        complaints: list[Complaint] = [
            (f"unknown attribute `{each.name}`", suggest(each.name, names) or "remove it")
            for each in node.attribute
            if each.name not in names
        ]
        for side, given, taken in (("input", node.input, function.input), ("output", node.output, function.output)):
            if len(given) > len(taken):
                complaints.append((f"it has {len(given)} {side}s, but the function has {len(taken)}", None))
        parts = [*(each or TypeProto() for each in inputs), *node.attribute]
        call = (key, (*(part.SerializeToString() for part in parts), bytes(map(bool, node.input))))
        if call not in self._called:
            self._called[call] = self._function(key, node, inputs, scope.calls)
        return Verdict(complaints, self._called[call])

    def _function(
        self, key: FunctionKey, call: NodeProto | None, inputs: list[TypeProto | None], calls: tuple[FunctionKey, ...]
    ) -> Sequence[TypeProto | None]:
        """Without a call, the body is checked for what must hold in any."""
        body = FunctionProto()
        body.CopyFrom(self._functions[key])
        if call is not None:
            _bind(body, call)
        holder = f"function `{qualified(body.domain, body.name)}{f':{body.overload}' if body.overload else ''}`"
        scope = _Scope(holder, imported(body), f" in {holder}", calls=(*calls, key))
        scope.types.update(zip(body.input, [*inputs, *[None] * len(body.input)], strict=False))
        self._nodes(body.node, scope, [])
        self._check_made(body.output, scope)
        return [scope.types.get(name) for name in body.output]


def _bind(body: FunctionProto, call: NodeProto) -> None:
    """Puts the call's attributes into the body, and blanks the inputs that it omits."""
    values = {each.name: each for each in [*body.attribute_proto, *call.attribute]}
    omitted = {name for position, name in enumerate(body.input) if not any(call.input[position : position + 1])}
    for node in list(all_nodes(body.node)):
        node.input[:] = ["" if name in omitted else name for name in node.input]
        bind_attributes(node, values)


def _usable(value: TypeProto | None) -> TypeProto | None:
    if (
        value is None
        or not value.WhichOneof("value")
        or (value.HasField("tensor_type") and not value_types.dtype(value))
    ):
        return None
    return value_types.without_negative_sizes(value)


def _constant_of(attribute: onnx.AttributeProto) -> TensorProto | None:
    if attribute.ref_attr_name:
        return None
    if attribute.type == attribute.INTS:
        return helper.make_tensor("", TensorProto.INT64, [len(attribute.ints)], attribute.ints)
    if attribute.type == attribute.INT:
        return helper.make_tensor("", TensorProto.INT64, [], [attribute.i])
    return attribute.t if attribute.type == attribute.TENSOR else None


def _keep_constant(scope: _Scope, name: str, tensor: TensorProto | None) -> None:
    is_short = tensor is not None and len(tensor.dims) <= 1 and sum(tensor.dims) <= _LARGEST_CONSTANT
    if tensor is not None and is_short and tensor.data_location != TensorProto.EXTERNAL:
        scope.constants[name] = tensor
