"""Makes models: the whole one with some groups replaced, or one group alone."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from opgen.fusion.graph import Node, in_order
from opgen.fusion.inference import Inferred, declared_type
from opgen.fusion.plan import Fusion
from opgen.fusion.sizes import Least, Most, Quotient, Size, as_size, in_plain_arithmetic, is_static
from opgen.runtime.python.model.dtypes import numpy_dtype


class _Nodes:
    """New nodes, among them those that compute sizes from the tensors that first have them."""

    def __init__(self, model: Inferred, domain: str) -> None:
        self._model, self._graph, self._domain = model, model.graph, domain
        self.makers: dict[str, Node] = {}
        self._made: dict[object, str] = {}

    def _add(self, proto: onnx.NodeProto, index: int = -1) -> None:
        self.makers |= dict.fromkeys(filter(None, proto.output), Node(proto, index))

    def _apply(self, op: str, *inputs: str, **attributes: Any) -> str:
        if (key := (op, inputs, repr(attributes))) not in self._made:
            self._made[key] = self._graph.fresh("opgen_size")
            self._add(helper.make_node(op, inputs, [self._made[key]], **attributes))
        return self._made[key]

    def _constant(self, values: Any) -> str:
        return self._apply("Constant", value=numpy_helper.from_array(np.asarray(values, np.int64)))

    def _size(self, size: Size) -> str:
        if is_static(size):
            return self._constant([int(size)])
        if size.is_Symbol:
            tensor, axis = self._model.samples.origins[size]
            return self._apply("Gather", self._apply("Shape", tensor), self._constant([axis]))
        parts = [self._size(size.base)] * int(size.exp) if size.is_Pow else list(map(self._size, size.args))
        if isinstance(size, Least | Most):
            # Older opsets have no Min or Max of integers.
            return self._apply("Where", self._apply("Less" if isinstance(size, Least) else "Greater", *parts), *parts)
        if isinstance(size, Quotient):
            # Some runtimes crash on dividing by 0, which an empty tensor would cause.
            parts[1] = self._size(Most(size.args[1], 1))
            whole = parts[0] if size.is_nonnegative else self._apply("Sub", parts[0], self._apply("Mod", *parts))
            return self._apply("Div", whole, parts[1])
        return functools.reduce(functools.partial(self._apply, "Add" if size.is_Add else "Mul"), parts)

    def _sizes(self, sizes: Iterable[Size]) -> str:
        return self._apply("Concat", *(self._size(in_plain_arithmetic(size)) for size in sizes), axis=0)

    def add_known(self, tensors: Iterable[str]) -> None:
        for tensor in tensors:
            if (value := self._model.facts[tensor].value).dtype == object:
                self._add_sizes(tensor)
            else:
                self._add(helper.make_node("Constant", [], [tensor], value=numpy_helper.from_array(value)))

    def _add_sizes(self, tensor: str) -> None:
        facts = self._model.facts[tensor]
        made = self._sizes(map(as_size, facts.value.flat))
        made = made if facts.value.ndim == 1 else self._apply("Reshape", made, self._constant(facts.value.shape))
        self._add(helper.make_node("Cast", [made], [tensor], to=declared_type(facts).tensor_type.elem_type))

    def add_call(self, fusion: Fusion) -> None:
        inputs = list(fusion.inputs)
        for at, shape in fusion.expanded.items():
            inputs[at] = self._apply("Expand", inputs[at], self._sizes(shape))
        while not inputs[-1]:
            inputs.pop()
        name = self._graph.fresh(fusion.op)
        call = helper.make_node(fusion.op, inputs, fusion.outputs, name, domain=self._domain, **fusion.attributes)
        self._add(call, fusion.nodes[-1].index)


def _needed(makers: Mapping[str, Node], tensors: Iterable[str]) -> list[Node]:
    def makers_of(names: Iterable[str]) -> list[Node]:
        return [makers[name] for name in names if name in makers]

    live = in_order(makers_of(tensors), lambda node: makers_of(node.reads))
    placed = sorted((node for node in live if node.index >= 0), key=lambda node: node.index)
    return in_order(placed + live, lambda node: makers_of(node.reads))


def _replace(field: Any, items: Iterable[Any]) -> None:
    items = list(items)
    del field[:]
    field.extend(items)


def fused_model(model: Inferred, fusions: Sequence[Fusion], domain: str) -> onnx.ModelProto:
    graph, result = model.graph, onnx.ModelProto()
    result.CopyFrom(graph.model)
    if not fusions:
        return result
    new = _Nodes(model, domain)
    # A shape that is read from a tensor of a group would keep that tensor alive, and so the group's old nodes.
    from_shapes: set[str] = set()
    for node in filter(model.is_known, graph.nodes):
        if node.op in ("Shape", "Size", "CastLike") or not from_shapes.isdisjoint(node.inputs):
            from_shapes.update(node.outputs)
            new.add_known(node.outputs)
    for fusion in fusions:
        new.add_call(fusion)
    nodes = _needed(graph.producers | new.makers, graph.outputs)
    _name_spare_outputs(model, nodes, new.makers)
    used = {*graph.outputs, *(each.name for each in result.graph.input)}
    used |= {name for node in nodes for name in (*node.reads, *node.outputs)}
    _replace(result.graph.node, (node.proto for node in nodes))
    for field in ("initializer", "value_info"):
        _replace(
            getattr(result.graph, field), (each for each in getattr(graph.model.graph, field) if each.name in used)
        )
    import_domain(result, domain)
    return result


def _name_spare_outputs(model: Inferred, nodes: list[Node], makers: Mapping[str, Node]) -> None:
    """An old node that is still needed gives up the names of tensors that a new one makes."""
    for at, node in enumerate(nodes):
        if any(makers.get(name, node) is not node for name in node.outputs):
            proto = onnx.NodeProto.FromString(node.proto.SerializeToString())
            _replace(proto.output, (model.graph.fresh("unused") if name in makers else name for name in node.outputs))
            nodes[at] = Node(proto, node.index)


def import_domain(model: onnx.ModelProto, domain: str) -> None:
    if all(each.domain != domain for each in model.opset_import):
        model.opset_import.add(domain=domain, version=1)


def _concrete(model: Inferred, tensor: str) -> onnx.TensorProto:
    value, dtype = model.facts[tensor].value, numpy_dtype(model.facts[tensor].dtype or "")
    if value.dtype == object:
        value = np.reshape(model.samples.shape(tuple(map(as_size, value.flat))), value.shape)
    return numpy_helper.from_array(value.astype(dtype), tensor)


def model_of_group(model: Inferred, fusion: Fusion, domain: str | None) -> onnx.ModelProto:
    """As it was, or with a domain as its call. Constants stay constants, and so do the sizes of the first run."""
    graph, new = model.graph, _Nodes(model, domain or "")
    if domain:
        new.add_call(fusion)
    makers = new.makers or {name: node for node in fusion.nodes for name in node.outputs}
    outputs = [name for name in fusion.outputs if name in graph.producers]
    edge = dict.fromkeys(name for node in makers.values() for name in node.reads if name not in makers)
    fixed = [name for name in edge if model.facts[name].is_constant or model.facts[name].value is not None]

    def sources(name: str) -> list[str]:
        return graph.producers[name].reads if name in graph.producers and model.facts[name].value is None else []

    constants = in_order(fixed, sources)
    folded = dict.fromkeys(
        graph.producers[it] for it in constants if it in graph.producers and model.facts[it].value is None
    )
    part = helper.make_graph(
        [node.proto for node in [*folded, *_needed(makers, outputs)]],
        "group",
        [helper.make_value_info(name, declared_type(model.facts[name])) for name in edge if name not in fixed],
        [helper.make_value_info(name, declared_type(model.facts[name])) for name in outputs],
        [
            graph.initializers.get(name) or _concrete(model, name)
            for name in constants
            if graph.producers.get(name) not in folded
        ],
    )
    result = helper.make_model(part, opset_imports=graph.model.opset_import, ir_version=max(graph.model.ir_version, 4))
    if domain:
        import_domain(result, domain)
    return result
