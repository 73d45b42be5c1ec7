"""An op's math in torch's own ops. It runs on devices that have no kernel, and gradients are derived from it."""

from __future__ import annotations

import operator
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..math.eager_form import EagerForm
from ..math.form import Value
from ..math.nodes import Math
from ..math.primitives import Primitive
from ..model.dtypes import integer_range
from ..model.op import Op, Signature
from ..shapes.sizes import Sizes
from .arguments import torch_dtype
from .private import is_surely
from .products import contract, factors_of

# torch gives these no annotations.
_SYMBOLIC: dict[str, Any] = {"minimum": torch.sym_min, "maximum": torch.sym_max, "not_": torch.sym_not}
_choose: Any = torch.sym_ite


def floor_divide(a: Any, b: Any) -> Any:
    if a.is_floating_point():
        return torch.div(a, b, rounding_mode="floor")
    # Dividing the lowest integer by -1 would kill the process.
    is_risky = (b == 0) | (b == -1)
    return torch.where(is_risky, a * b, torch.div(a, torch.where(is_risky, 1, b), rounding_mode="floor"))


def modulo(a: Any, b: Any) -> Any:
    return torch.remainder(a, b if a.is_floating_point() else torch.where((b == 0) | (b == -1), 1, b))


def share(wins: Any, ties: Any, like: Any) -> Any:
    """An operand's part in a minimum or a maximum. Equal operands have half each."""
    return torch.where(ties, 0.5, wins.to(like.dtype))


def running_best(combine: str, array: Any) -> Any:
    return (torch.cummax if combine == "maximum" else torch.cummin)(array, 0)


class TorchSizes(Sizes):
    """Arithmetic on ints and torch's symbolic ones. What cannot be decided is left to the kernel."""

    def apply(self, name: str, *operands: Any) -> Any:
        if name not in ("and_", "or_", "not_"):
            operands = tuple(_choose(each, 1, 0) if isinstance(each, torch.SymBool) else each for each in operands)
        if all(isinstance(operand, int | float) for operand in operands):
            return super().apply(name, *operands)
        return (_SYMBOLIC.get(name) or getattr(operator, name))(*operands)

    def holds(self, condition: Any) -> bool:
        return not is_surely(_SYMBOLIC["not_"](condition))

    def better(self, size: Any, other: Any) -> Any:
        return other if isinstance(other, int) and not isinstance(size, int) else size

    def broadcast(self, size: Any, other: Any) -> Any:
        if is_surely(size == 1) or is_surely(other == 1):
            return other if is_surely(size == 1) else size
        if isinstance(size, int) or isinstance(other, int):
            return None if isinstance(size, int) and is_surely(size != other) else self.better(size, other)
        return size if is_surely(size == other) else _SYMBOLIC["maximum"](size, other)

    def dynamic(self) -> Any:
        return torch.library.get_ctx().new_dynamic_size()


class TorchForm(EagerForm):
    def __init__(
        self,
        op: Op,
        signature: Signature,
        inputs: Sequence[Any],
        attributes: Mapping[str, Any],
        checks_data: bool = True,
    ) -> None:
        super().__init__(op, signature, inputs, attributes, TorchSizes())
        self.device = next((tensor.device for tensor in inputs if tensor is not None), torch.device("cpu"))
        self.checks_data = checks_data

    def plain_operands(self, node: Math) -> tuple[Math, ...]:
        return factors_of(node) or super().plain_operands(node)

    def value_of(self, node: Math, args: list[Value]) -> Value:
        if not factors_of(node):
            return super().value_of(node, args)
        axes = self.union(node.axes)
        return Value(self.contract(args[0], args[1], axes), axes)

    def contract(self, left: Value, right: Value, axes: Sequence[str]) -> Any:
        return contract(left, right, axes)

    def scalar(self, value: Any, dtype: str) -> Any:
        widest = torch.float64 if isinstance(value, float) and self.device.type == "cpu" else torch_dtype(dtype)
        return torch.full((), value, dtype=widest, device=self.device).to(torch_dtype(dtype))

    def arange(self, size: Any) -> Any:
        return torch.arange(size, device=self.device)

    def astype(self, array: Any, dtype: str) -> Any:
        if dtype == "float8e4m3fn" and array.is_floating_point() and array.itemsize > 1:
            # Some releases of torch saturate here. Past this, a value rounds to NaN.
            array = torch.where(array.abs() > 464, torch.nan, array)
        return array.to(torch_dtype(dtype))

    def saturate(self, array: Any, dtype: str) -> Any:
        low, high = integer_range(dtype)
        if not array.is_floating_point():
            return array.long().clamp(low, high)
        inside = torch.where((array > float(low)) & (array < float(high)), array, 0).long()
        return torch.where(array >= float(high), high, torch.where(array <= float(low), low, inside))

    def rearrange(self, array: Any, order: list[int], new_axes: list[int]) -> Any:
        array = array.permute(order)
        for position in new_axes:
            array = array.unsqueeze(position)
        return array

    def expand(self, array: Any, sizes: list[Any]) -> Any:
        return array.expand(sizes)

    def first_where(self, mask: Any, array: Any) -> int | None:
        return int(array[mask].flatten()[0]) if self.checks_data and mask.any() else None

    def is_integer(self, array: Any) -> bool:
        return not array.is_floating_point()

    def apply(self, primitive: Primitive, arrays: list[Any]) -> Any:
        return primitive.torch(torch, sys.modules[__name__], *arrays)

    def where(self, mask: Any, then: Any, otherwise: Any) -> Any:
        return torch.where(mask, then, otherwise)

    def zeros(self, sizes: list[Any], like: Any) -> Any:
        return like.new_zeros(sizes)

    def reduce(
        self, how: str, array: Any, positions: tuple[int, ...], names: tuple[str, ...], may_be_empty: bool
    ) -> Any:
        if (empty := self.of_nothing(how, array, positions, names, may_be_empty)) is not None:
            return empty
        if how in ("prod", "argmax", "argmin"):
            for position in sorted(positions, reverse=True):
                array = getattr(array, how)(position)
            return array
        return getattr(array, {"max": "amax", "min": "amin"}.get(how, how))(positions)

    def part(self, array: Any, position: int, index: int) -> Any:
        return array.select(position, index)

    def stack(self, arrays: list[Any]) -> Any:
        return torch.stack(arrays)

    def running(self, combine: str, array: Any, size: Any) -> Any:
        return running_best(combine, array).values

    def argsort(self, array: Any, position: int, size: Any) -> Any:
        return array.argsort(dim=position, stable=True)

    def scatter(self, how: str, value: Any, places: Any, count: Any) -> Any:
        start = self.identity(how, value).expand([count + 1])
        return start.scatter_reduce(0, places, value, {"sum": "sum", "max": "amax", "min": "amin"}[how])


def compute(op: Op, signature: Signature, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> list[Any]:
    """Fresh contiguous outputs, as the kernel gives."""
    form = TorchForm(op, signature, inputs, attributes)
    outputs = (form.output(tensor, node) for tensor, node in zip(op.outputs, form.build(), strict=True))
    return [output.clone(memory_format=torch.contiguous_format) for output in outputs]
