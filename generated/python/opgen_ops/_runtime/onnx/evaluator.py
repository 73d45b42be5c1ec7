"""An op's NumPy form, as onnx's ReferenceEvaluator wants it."""

from __future__ import annotations

from typing import Any

from onnx.reference.op_run import OpRun

from ..math import numpy_form
from ..model.op import Op
from .nodes import given_attributes


class _Evaluator(OpRun):
    """Reads the node itself: the base class makes each attribute a member, and so breaks on one named `domain`."""

    op_schema = None
    definition: Op

    def _load_attributes(self) -> None:
        attributes = self.onnx_node.attribute
        self._links = {each.name: each.ref_attr_name for each in attributes if each.ref_attr_name}
        self._fixed = {each.name: each for each in attributes if not each.ref_attr_name}
        self.has_linked_attribute, self.attributes_names_ = bool(self._links), set()

    def run(self, *inputs: Any, linked_attributes: Any = None, **unused: Any) -> tuple[Any, ...]:
        given = given_attributes(self.definition, self._fixed)
        given |= {name: (linked_attributes or {}).get(link) for name, link in self._links.items()}
        # An output named "" must be None: older evaluators read omitted inputs from there.
        return tuple(numpy_form.compute(self.definition, inputs, given, [bool(name) for name in self.onnx_node.output]))

    _run = run


def evaluator(op: Op) -> type:
    return type(op.name, (_Evaluator,), {"op_domain": op.domain, "definition": op})
