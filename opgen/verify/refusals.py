"""Faulty calls, made from a valid one, that the kernel must refuse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper

from opgen.runtime.python.model.dtypes import ONNX_CODES
from opgen.spec.model import Attribute
from opgen.verify.subject import Case, Subject


def misshapen(subject: Subject, case: Case) -> Iterator[Case]:
    """Each input with an axis more, an axis fewer, or one axis longer, wherever the spec forbids that."""
    for position, array in enumerate(case.inputs):
        if array is None or not array.size:
            continue
        longer = [(*array.shape[:axis], size + 1, *array.shape[axis + 1 :]) for axis, size in enumerate(array.shape)]
        for shape in [(1, *array.shape), array.shape[1:], (), *longer]:
            inputs = [*case.inputs[:position], np.resize(array, shape), *case.inputs[position + 1 :]]
            try:
                subject.rule([each if each is None else each.shape for each in inputs], case.attributes)
            except ValueError:
                yield replace(case, inputs=inputs)


def _faulty_values(attribute: Attribute) -> Iterator[Any]:
    """None leaves the attribute out."""
    if attribute.required:
        yield None
    yield 1.5 if attribute.type in ("int", "bool", "dtype") else 1
    if attribute.of:
        yield next((code for name, code in ONNX_CODES.items() if name not in attribute.choices), 0)
    if attribute.type == "string" and attribute.choices:
        yield "".join(attribute.choices) + "?"
    if attribute.type in ("int", "float"):
        lowest = min(attribute.choices, default=attribute.min)
        if lowest is not None and abs(lowest) < 1e6:
            yield lowest - 1
    if attribute.type == "bool":
        yield 2


def misattributed(subject: Subject, case: Case) -> Iterator[tuple[str, Any, onnx.ModelProto]]:
    """Models whose node has one faulty attribute, each with its name and value."""
    for attribute in subject.op.attributes:
        for value in _faulty_values(attribute):
            model = subject.model(case)
            node = next(node for node in model.graph.node if node.domain == subject.op.domain)
            kept = [each for each in node.attribute if each.name != attribute.name]
            del node.attribute[:]
            node.attribute.extend(kept)
            if value is not None:
                node.attribute.append(helper.make_attribute(attribute.name, value))
            yield attribute.name, value, model


def miscounted(subject: Subject, case: Case) -> onnx.ModelProto:
    """A model whose node lists one more output than its `count`."""
    model = subject.model(case)
    next(node for node in model.graph.node if node.domain == subject.op.domain).output.append("one_more")
    return model
