"""Hands ONNX Runtime the memory of tensors whose dtype it cannot take from NumPy."""

from __future__ import annotations

import ctypes
import math
import re
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from opgen.errors import Fault
from opgen.runtime.python.model.dtypes import PACKED, dtype_name, numpy_dtype
from opgen.runtime.python.onnx.nodes import dtype_of, element_type

HAS_RAW_MEMORY = not onnxruntime.__version__.startswith("1.19.")


def needs_raw_memory(session: Any) -> bool:
    return any(re.search("bfloat16|float8|int4", each.type) for each in (*session.get_inputs(), *session.get_outputs()))


def to_value(array: Any) -> Any:
    """A copy."""
    if not HAS_RAW_MEMORY:
        raise Fault(f"feeding these dtypes from Python needs ONNX Runtime 1.20, but this is {onnxruntime.__version__}")
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(list(array.shape), element_type(dtype_name(array)))
    if array.size:
        stored = numpy_helper.from_array(array).raw_data
        ctypes.memmove(value.data_ptr(), stored, len(stored))
    return value


def from_value(value: Any) -> Any:
    dtype, count = dtype_of(value.element_type()), math.prod(value.shape())
    if not count:
        return np.empty(value.shape(), numpy_dtype(dtype))
    length = (count + 1) // 2 if dtype in PACKED else count * numpy_dtype(dtype).itemsize
    stored = ctypes.string_at(value.data_ptr(), length)
    return numpy_helper.to_array(helper.make_tensor("", value.element_type(), value.shape(), stored, raw=True))


def stored_bytes(array: Any) -> int:
    return int((array.size + 1) // 2 if dtype_name(array) in PACKED else array.nbytes)
