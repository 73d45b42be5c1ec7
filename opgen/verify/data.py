"""Makes valid calls of an op from its spec: sizes, attributes and random data."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgen.runtime.python.model.dtypes import PACKED, numpy_dtype
from opgen.runtime.python.shapes.evaluation import with_derived_sizes
from opgen.runtime.python.shapes.rule import ShapeRule
from opgen.spec.dtypes import DType
from opgen.spec.model import ELLIPSIS, Array, Attribute, AttributeType, Axis, Combination, Example, Op, Tensor
from opgen.verify.oracle import Oracle
from opgen.verify.subject import Case, Subject

_STRINGS = ["", "a", "Hello, World", "naïve", "日本語", "nul\0inside", " padded "]
_GUESSES: dict[str, Any] = {"int": 1, "float": 1.0, "bool": False, "string": ""}
_ITEMS: dict[str, AttributeType] = {"ints": "int", "floats": "float"}
_HUGE = 1e18

Sizes = dict[str, Any]
"""An int for each free size, and a tuple for each group."""


def free_sizes(op: Op) -> list[str]:
    """The sizes and groups that a caller chooses. Those that are attributes are among them."""
    derived = {dim.name for dim in op.dims}
    return [name for name in op.sizes if name not in derived]


def plain(value: Any) -> Any:
    return value.nested() if isinstance(value, Array) else value


def required_attributes(op: Op) -> dict[str, Any]:
    """From the first example, or else the plainest values that the declarations allow."""

    def guess(attribute: Attribute) -> Any:
        item = attribute.choices[0] if attribute.choices else _GUESSES.get(attribute.type.removesuffix("s"), 1)
        item = item if attribute.min is None else max(item, attribute.min)
        item = item if attribute.max is None else min(item, attribute.max)
        return (item,) * (1 if attribute.length is None else attribute.length) if attribute.type.endswith("s") else item

    given = op.examples[0].attributes if op.examples else {}
    return {
        each.name: plain(given[each.name]) if each.name in given else guess(each)
        for each in op.attributes
        if each.required
    }


def another_value(attribute: Attribute, value: Any) -> Any:
    """A nearby value of a numeric attribute that its limits allow, or None. Of a list, the last item changes."""
    if attribute.type in ("ints", "floats"):
        item = another_value(replace(attribute, type=_ITEMS[attribute.type]), value[-1]) if value else None
        return None if item is None else (*value[:-1], item)
    if attribute.type not in ("int", "float"):
        return None
    low, high = (
        -math.inf if attribute.min is None else attribute.min,
        math.inf if attribute.max is None else attribute.max,
    )
    if attribute.choices or attribute.type == "int":
        nearby = attribute.choices or (value + 1, value - 1)
    else:
        # A quarter is far enough from a small epsilon to show.
        ends = [(value + end) / 2 for end in (high, low)]
        nearby = (math.copysign(1.5 * abs(value) + 0.25, value), *ends, 0.25, low, high)
    return next((each for each in nearby if each != value and low <= each <= high and abs(each) < _HUGE), None)


def example_case(op: Op, example: Example, combination: Combination) -> Case | None:
    """None if these dtypes cannot hold the example."""
    inputs: list[Any] = []
    for tensor in op.tensors:
        dtype, written = tensor.dtype_in(combination), {**example.inputs, **example.outputs}.get(tensor.name)
        for array in written if isinstance(written, tuple) else [written]:
            if array and not all(map(dtype.holds, array.values)):
                return None
            if tensor in op.inputs:
                inputs.append(array and np.array(array.values, numpy_dtype(dtype.name)).reshape(array.shape))
    attributes = {name: plain(value) for name, value in example.attributes.items()}
    if any(attributes.get(each.name, each.default) != combination[name].name for name, each in op.choosers.items()):
        return None
    parts = example.outputs.get(op.parts.name) if op.parts else None
    return Case(combination, inputs, attributes, parts=len(parts) if isinstance(parts, tuple) else 1)


@dataclass(frozen=True)
class Plan:
    """The shapes and attributes of a call that the spec accepts."""

    sizes: Sizes
    shapes: list[tuple[int, ...]]
    attributes: dict[str, Any]
    rule: ShapeRule


def plan_call(subject: Subject, sizes: Sizes, attributes: Mapping[str, Any], rng: np.random.Generator) -> Plan:
    """Raises ValueError, in the kernel's words, if the spec refuses the call."""
    op = subject.op
    attributes = {**attributes, **{name: size for name, size in sizes.items() if op.attribute(name)}}
    values = {
        **subject.attribute_values(attributes),
        **{name: math.prod(size) if name in op.groups else size for name, size in sizes.items()},
    }
    values = with_derived_sizes(op, values)

    def shape_of(tensor: Tensor) -> tuple[int, ...]:
        shape: list[int] = []
        starts = {}
        for item in tensor.shape:
            starts[item.at] = len(shape)
            if isinstance(item, Axis):
                shape.append(
                    math.prod(
                        each if isinstance(each, int) else values.get(each, int(rng.integers(1, 4)))
                        for each in item.factors
                    )
                )
            else:
                shape += sizes.get(item.name, (2,))
        for name, start in starts.items():
            if name and name not in placed:
                # Counted as the default is, or else from either end.
                default = values[name]
                placed[name] = (
                    start - len(shape) if start < len(shape) and (default < 0 or rng.random() < 0.3) else start
                )
        return tuple(shape)

    placed: dict[str, int] = {}
    shapes = [
        shape_of(tensor) for tensor in op.inputs for _ in range(int(rng.integers(1, 4)) if tensor.variadic else 1)
    ]
    attributes |= placed
    return Plan(sizes, shapes, attributes, subject.rule(list(shapes), attributes))


def fill(
    subject: Subject, plan: Plan, combination: Combination, rng: np.random.Generator, oracle: Oracle | None
) -> Case:
    """Raises ValueError if a `range` leaves no value to draw."""
    named = {name: size for name, size in {**plan.rule.sizes, **plan.sizes}.items() if name != ELLIPSIS}
    supplied = oracle.inputs(rng, named, subject.attribute_values(plan.attributes)) if oracle else {}
    inputs: list[Any] = []
    for position, shape in enumerate(plan.shapes):
        tensor = subject.op.input_at(position)
        dtype = tensor.dtype_in(combination)
        if tensor.name not in supplied:
            ends = tensor.range and [plan.rule.evaluate(end) for end in tensor.range]
            inputs.append(_random(rng, shape, dtype, ends))
        elif position < len(subject.op.inputs):
            arrays = supplied[tensor.name] if tensor.variadic else [supplied[tensor.name]]
            inputs += [
                None if array is None else np.asarray(array).astype(numpy_dtype(dtype.name), order="C")
                for array in arrays
            ]
    case = subject.completed(Case(combination, inputs, plan.attributes))
    if subject.op.parts and not subject.op.parts.count:
        case = replace(case, parts=int(rng.integers(1, 5)))
        # The data may say how many there must be.
        with contextlib.suppress(Exception):
            case = replace(case, parts=len(oracle(case)) - len(subject.op.outputs) + 1) if oracle else case
        if not case.parts:
            raise ValueError("a node lists at least one tensor for a variadic output")
    return case


def _random(rng: np.random.Generator, shape: tuple[int, ...], dtype: DType, ends: Any) -> Any:
    if dtype.kind == "string":
        return np.array(
            [_STRINGS[each] for each in rng.integers(len(_STRINGS), size=math.prod(shape))], object
        ).reshape(shape)
    if not math.prod(shape):
        return np.empty(shape, numpy_dtype(dtype.name))
    if dtype.kind == "float" and not ends:
        return np.asarray(rng.standard_normal(shape)).astype(numpy_dtype(dtype.name))
    lowest, highest = ends or ((dtype.low, dtype.high) if dtype.name in PACKED else (-9, 9))
    low, high = max(lowest, dtype.low), min(highest, dtype.high)
    if low > high:
        raise ValueError(f"the range from {low} to {high} is empty")
    if dtype.kind == "float":
        return np.asarray(rng.uniform(low, high, shape)).astype(numpy_dtype(dtype.name))
    widest = np.uint64 if dtype.name == "uint64" else np.int64
    drawn = rng.integers(math.ceil(low), math.floor(high), shape, widest, endpoint=True)
    return np.asarray(drawn).astype(numpy_dtype(dtype.name))
