"""Sums of products."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opgen.fusion.rules.base import Call, Layout, Result, axes_in, need, rule
from opgen.fusion.rules.pointwise import number, wrapped
from opgen.fusion.sizes import ONE, Size
from opgen.fusion.snippets import math
from opgen.runtime.python.math.nodes import Const, Math

if TYPE_CHECKING:
    from opgen.fusion.lifting import Reader

Labels = Sequence[str | int]
"""A letter for each axis, or a negative number for one that is counted from the end of a batch."""


def _batch(rank: int) -> list[int]:
    return list(range(-max(rank, 0), 0))


def _contraction(call: Call, operands: Sequence[Labels], result: Labels, scale: Const | None = None) -> Result:
    if any(call.facts(at).is_constant for at in range(len(operands))) and len(operands) > 1:
        call.role = "dense"
    found: dict[str | int, list[Size]] = {}
    for at, labels in enumerate(operands):
        need(len(set(labels)) == len(labels) == len(call.shape(at)))
        for label, size in zip(labels, call.shape(at), strict=True):
            found.setdefault(label, []).append(size)
    sizes = {}
    for label, alike in found.items():
        if isinstance(label, int) or call.node.op == "Einsum":
            [sizes[label]] = call.broadcast(*((size,) for size in alike))
        else:
            sizes[label] = alike[-1]
            call.same(alike[0], alike[-1])
    summed = [label for label in sizes if label not in result]

    def pull(reader: Reader, layout: Layout) -> Math:
        dims, factors = dict(zip(result, layout, strict=True)), []
        for at, labels in enumerate(operands):
            is_one = [size == ONE for size in call.shape(at)]
            known = [() if one else dims.get(label) for label, one in zip(labels, is_one, strict=True)]
            whole = reader.completed(at, known, axes_in(list(dims.values())), is_private=True)
            dims |= {label: dim for label, dim, one in zip(labels, whole, is_one, strict=True) if not one}
            factors.append(reader.read(at, whole))
        product = functools.reduce(lambda a, b: math("a * b", a=a, b=b), factors)
        total = math("sum(x, A)", x=product, A=axes_in([dims.get(label) for label in summed]))
        return math("x * scale", x=total, scale=scale) if scale and scale.value != 1 else wrapped(total, call.dtype)

    return Result(tuple(sizes[label] for label in result), pull)


@rule("product", "MatMul", "com.microsoft::FusedMatMul")
def _matrix_product(call: Call) -> list[Result]:
    need(not call.attribute("transBatchA", 0) and not call.attribute("transBatchB", 0))
    left, right = len(call.shape(0)), len(call.shape(1))
    a: Labels = [*_batch(left - 2), *("km" if call.attribute("transA", 0) else "mk")] if left > 1 else "k"
    b: Labels = [*_batch(right - 2), *("nk" if call.attribute("transB", 0) else "kn")] if right > 1 else "k"
    result: Labels = [*_batch(max(left, right) - 2), *"m" * (left > 1), *"n" * (right > 1)]
    return [_contraction(call, [a, b], result, number(call, "alpha", 1))]


@rule("product", "Gemm")
def _gemm(call: Call) -> list[Result]:
    need("float" in call.dtype)
    operands = ["km" if call.attribute("transA") else "mk", "nk" if call.attribute("transB") else "kn"]
    shape, product = _contraction(call, operands, "mn", number(call, "alpha"))
    if not call.has(2) or call.attribute("beta") == 0:
        return [Result(shape, product)]
    for size, own in zip(reversed(shape), reversed(call.shape(2)), strict=False):
        call.same(size, size if own == ONE else own, is_assumed=True)

    def pull(reader: Reader, layout: Layout) -> Math:
        return math("x + beta * c", x=product(reader, layout), beta=number(call, "beta"), c=reader.broadcast(2, layout))

    return [Result(shape, pull)]


@rule("product", "Einsum")
def _einsum(call: Call) -> list[Result]:
    given, arrow, wanted = call.attribute("equation").replace(" ", "").partition("->")

    def labels(term: str, batch_rank: int) -> Labels:
        before, dots, after = term.partition("...")
        return [*before, *_batch(batch_rank if dots else 0), *after]

    terms = given.split(",")
    ranks = [len(call.shape(at)) - len(term.replace("...", "")) for at, term in enumerate(terms)]
    once = "".join(sorted(letter for letter in given if letter.isalpha() and given.count(letter) == 1))
    result = labels(wanted if arrow else f"...{once}", max(ranks))
    return [_contraction(call, list(map(labels, terms, ranks)), result)]
