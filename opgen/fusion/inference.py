"""Works out what holds of each tensor for every feed, and checks it against real runs."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx
from onnx import helper, numpy_helper

from opgen.fusion.graph import Graph, Node
from opgen.fusion.rules import ROLES, RULES, windows
from opgen.fusion.rules.base import Call, Facts, Unsayable
from opgen.fusion.sizes import Samples, Shape, Size, as_size, is_static
from opgen.fusion.small_values import MOST_ITEMS, values_of
from opgen.runtime.python.model.dtypes import DTYPES, NARROW, numpy_dtype

# NumPy cannot carry the narrow ones to the runtime, so no group with them could be checked.
KNOWN_DTYPES = frozenset(DTYPES).difference(NARROW)
MATH_DTYPES = KNOWN_DTYPES - {"uint64", "string"}
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
# Before this, ops broadcast by other rules.
_FIRST_OPSET = 7


class Observed(NamedTuple):
    """A tensor, as ONNX Runtime has it."""

    dtype: str
    declared: Sequence[int | str | None]
    """As the runtime infers it. Empty if it does not know the rank."""
    shapes: Sequence[tuple[int, ...]]
    """One for each run."""


class Inferred:
    def __init__(self, graph: Graph, observed: Mapping[str, Observed], runs: int) -> None:
        self.graph, self.samples, self._observed = graph, Samples(runs), observed
        self.facts: dict[str, Facts] = {}
        self.calls: dict[Node, Call] = {}
        """Of the nodes that can be said as math. Those that make constants or shapes are not among them."""
        self._named: dict[str, Size] = {}
        for name, tensor in graph.initializers.items():
            self.facts[name] = _of_initializer(tensor)
        for given in graph.inputs:
            self.facts[given.name] = self._of_input(given)
        for node in graph.nodes:
            self._infer(node)

    def shape(self, tensor: str) -> Shape:
        shape = self.facts[tensor].shape
        assert shape is not None
        return shape

    def is_known(self, node: Node) -> bool:
        """Whether its results follow from sizes and constants alone."""
        return all(self.facts[name].value is not None for name in node.outputs if name)

    def _of_input(self, given: onnx.ValueInfoProto) -> Facts:
        if (seen := self._observed.get(given.name)) is None:
            return Facts()
        facts = self._as_observed(given.name, seen.declared)
        for name, size in zip(seen.declared, facts.shape or (), strict=False):
            if isinstance(name, str):
                self._named.setdefault(name, size)
        return facts

    def _as_observed(self, tensor: str, declared: Sequence[int | str | Size | None]) -> Facts:
        """A size that is not declared, or not as the runs have it, is a new symbol."""
        seen = self._observed[tensor]
        if len({len(shape) for shape in seen.shapes}) > 1:
            return Facts(seen.dtype)
        is_declared, shape = len(declared) == len(seen.shapes[0]), []
        for axis, values in enumerate(zip(*seen.shapes, strict=True)):
            given = declared[axis] if is_declared else None
            size = self._named.get(given) if isinstance(given, str) else given if given is None else as_size(given)
            if size is None or self.samples.of(size) != values:
                size = self.samples.new(given if isinstance(given, str) else f"{tensor}[{axis}]", tensor, axis, values)
            shape.append(size)
        return Facts(seen.dtype, tuple(shape), is_rank_observed=not is_declared)

    def _fits(self, tensor: str, shape: Shape) -> bool:
        columns = list(map(self.samples.of, shape))
        return all(
            tuple(each[run] for each in columns) == seen for run, seen in enumerate(self._observed[tensor].shapes)
        )

    def _infer(self, node: Node) -> None:
        outputs = [name for name in node.outputs if name in self._observed]
        self.facts |= {name: Facts() for name in node.outputs if name}
        if not outputs:
            return
        inputs = [self.facts.get(name, Facts()) if name else None for name in node.inputs]
        is_pure = "::" not in node.op and not node.op.startswith(_RANDOM) and set(node.reads) <= set(node.inputs)
        is_constant = is_pure and all(each is None or each.is_constant for each in inputs)
        is_whole = outputs == node.outputs and all(self._observed[name].dtype in MATH_DTYPES for name in outputs)
        if is_pure and is_whole and self._computed(node, inputs):
            return
        call = Call(node, self.graph.opset, inputs, self._observed[outputs[0]].dtype, self.samples)
        shapes = self._by_rule(call)
        is_sayable = bool(call.results) and not is_constant
        declared = {} if all(name in shapes for name in outputs) else self._by_onnx(node)
        for name in outputs:
            seen = self._observed[name]
            if name in shapes and self._fits(name, shapes[name]):
                self.facts[name] = Facts(seen.dtype, shapes[name])
            else:
                self.facts[name] = self._as_observed(name, _merged(declared.get(name), seen.declared))
                is_sayable &= name not in self.graph.used_outputs(node)
            self.facts[name].is_constant = is_constant
        tensors = [*filter(None, inputs), *(self.facts[name] for name in self.graph.used_outputs(node))]
        if is_sayable and not call.has_unequal_samples and all(map(_suits_math, tensors)):
            self.calls[node] = call

    def _computed(self, node: Node, inputs: list[Facts | None]) -> bool:
        seen = [self._observed[name] for name in node.outputs]
        if any(math.prod(each.shapes[0]) > MOST_ITEMS for each in seen):
            return False
        values = values_of(node, self.graph.opset, inputs, [each.dtype for each in seen])
        if values is None or any(value.shape != each.shapes[0] for value, each in zip(values, seen, strict=True)):
            return False
        for name, each, value in zip(node.outputs, seen, values, strict=True):
            self.facts[name] = Facts(each.dtype, tuple(map(as_size, value.shape)), value, value.dtype != object)
        return True

    def _by_rule(self, call: Call) -> dict[str, Shape]:
        node = call.node
        if node.op not in RULES or call.opset < _FIRST_OPSET or call.dtype not in KNOWN_DTYPES:
            return {}
        with contextlib.suppress(Unsayable):
            call.role = ROLES[node.op]
            if all(each is None or each.dtype in KNOWN_DTYPES for each in call.inputs):
                call.results = RULES[node.op](call)
            return {name: each.shape for name, each in zip(node.outputs, call.results, strict=False)}
        with contextlib.suppress(Unsayable):
            return {node.outputs[0]: windows.output_shape(call)} if node.op == "Conv" else {}
        return {}

    def _by_onnx(self, node: Node) -> dict[str, list[Size | None]]:
        """onnx's own inference carries static sizes and the names of others."""
        sizes: dict[str, Size] = {}
        types, data = {}, {}
        for name in filter(None, node.inputs):
            facts = self.facts.get(name, Facts())
            if facts.dtype not in KNOWN_DTYPES or facts.shape is None:
                return {}
            sizes |= {str(size): size for size in facts.shape}
            types[name] = declared_type(facts)
            if facts.value is not None and facts.value.dtype != object:
                data[name] = numpy_helper.from_array(facts.value, name)
        if "::" in node.op or not onnx.defs.has(node.op, self.graph.opset) or set(node.reads) != set(types):
            return {}
        try:
            schema = onnx.defs.get_schema(node.op, self.graph.opset)
            found = onnx.shape_inference.infer_node_outputs(schema, node.proto, types, data)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            return {}
        shapes = {
            name: each.tensor_type.shape.dim for name, each in found.items() if each.tensor_type.HasField("shape")
        }
        return {
            name: [as_size(dim.dim_value) if dim.HasField("dim_value") else sizes.get(dim.dim_param) for dim in dims]
            for name, dims in shapes.items()
        }


def declared_type(facts: Facts) -> onnx.TypeProto:
    shape = facts.shape and [int(size) if is_static(size) else str(size) for size in facts.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(numpy_dtype(facts.dtype or "")), shape)


def _merged(ours: Sequence[Size | None] | None, theirs: Sequence[int | str | None]) -> Sequence[object]:
    if ours is None or len(ours) != len(theirs):
        return theirs if ours is None else ours
    return [b if a is None else a for a, b in zip(ours, theirs, strict=True)]


def _suits_math(facts: Facts) -> bool:
    """An empty constant only stands for an omitted input."""
    return facts.dtype in MATH_DTYPES and facts.shape is not None and (0 not in facts.shape or facts.value is not None)


def _of_initializer(tensor: onnx.TensorProto) -> Facts:
    dtype = "string" if tensor.data_type == tensor.STRING else helper.tensor_dtype_to_np_dtype(tensor.data_type).name
    is_small = math.prod(tensor.dims) <= MOST_ITEMS and not tensor.external_data and dtype in MATH_DTYPES
    value = numpy_helper.to_array(tensor) if is_small else None
    return Facts(dtype, tuple(map(as_size, tensor.dims)), value, is_constant=True)
