"""Guesses, from an unknown op's nodes, whether an attribute counts its outputs or names their dtype."""

from __future__ import annotations

import re
from collections.abc import Sequence

from onnx import AttributeProto

from opgen.models import value_types
from opgen.models.survey import UnknownUse
from opgen.runtime.python.model.dtypes import ONNX_CODES
from opgen.spec import limits

# Where all the nodes agree, a small number may be equal by chance. Then the name must suit too.
_COUNTS = re.compile(r"num|count|pieces|parts|splits|chunks|sections|outputs", re.IGNORECASE)
_NAMES_DTYPE = re.compile(r"^to$|type", re.IGNORECASE)


def _equal_to(uses: Sequence[UnknownUse], numbers: Sequence[int | None], suits: re.Pattern[str]) -> str | None:
    """The int attribute that has each node's number."""
    by_node = [{each.name: each.i for each in use.node.attribute if each.type == AttributeProto.INT} for use in uses]
    names = (name for name in by_node[0] if len(set(numbers)) > 1 or suits.search(name))
    return next((name for name in names if [each.get(name, -1) for each in by_node] == list(numbers)), None)


def counting(uses: Sequence[UnknownUse]) -> str | None:
    return _equal_to(uses, [len(use.node.output) for use in uses], _COUNTS)


def naming_dtype(uses: Sequence[UnknownUse], position: int) -> str | None:
    dtypes = (value_types.dtype(use.outputs[position]) if position < len(use.outputs) else None for use in uses)
    return _equal_to(uses, [ONNX_CODES.get(dtype or "") for dtype in dtypes], _NAMES_DTYPE)


def has_parts(uses: Sequence[UnknownUse]) -> bool:
    """Whether the outputs look like one variadic, and not like a few of which some are optional."""
    counts = {len(use.node.output) for use in uses}
    if max(counts) > limits.DECLARATIONS:
        return True
    are_alike = all(all(use.node.output) and len({*map(value_types.dtype, use.outputs)} - {None}) <= 1 for use in uses)
    return are_alike and max(counts) > 1 and (bool(counting(uses)) or (len(counts) > 1 and min(counts) > 1))
