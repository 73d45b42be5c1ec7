"""An op's math in, the math of its gradients out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from opgen.gradient.recurrences import with_records
from opgen.gradient.reverse import Sweep
from opgen.gradient.rewriting import Rewriter
from opgen.gradient.shares import Context, Share
from opgen.gradient.terms import Sums
from opgen.lang.program import Typing
from opgen.lang.simplify import simplify
from opgen.naming import Namer
from opgen.runtime.python.math.nodes import Input, Math
from opgen.spec.model import Op, Tensor
from opgen.spec.names import RESERVED, code_name


@dataclass(frozen=True)
class Derived:
    op: Op
    forward: Typing
    context: Context
    upstream: dict[str, Tensor]
    """For each float output, the tensor that holds its gradient."""
    gradients: dict[Tensor, Math]
    """Of the inputs that any output depends on."""


def memory_order(op: Op) -> list[str]:
    widest_first = sorted(op.tensors, key=lambda tensor: -len(tensor.axes))
    return list(dict.fromkeys(axis for tensor in widest_first for axis in tensor.axes))


def derive(op: Op, typing: Typing) -> Derived:
    labels = typing.labels.copy()
    rewriter = Rewriter(labels)
    results = with_records(simplify(typing.outputs, labels).values(), rewriter)
    forward = replace(typing, outputs=dict(zip(typing.outputs, results, strict=True)), labels=labels)
    declared = [*(each.name for each in op.tensors), *(each.name for each in op.attributes), *op.sizes, *op.types]
    namer = Namer({*declared, *map(code_name, declared), *RESERVED}.__contains__)
    context = Context(op, rewriter, Sums(memory_order(op)), namer)

    ordered = rewriter.bodies.walk(results)
    inputs = {node.name: node for node in ordered if isinstance(node, Input) and node.kind == "float"}
    sweep = Sweep(context, ordered, results, inputs.values())
    floats = [each for each in op.outputs if each.dtype_in(typing.combinations[0]).kind == "float"]
    upstream = {}
    for output in floats:
        # Of several outputs, one may go unused.
        given = replace(beside(output, namer.fresh(output.gradient_name)), default=0.0 if len(floats) > 1 else None)
        upstream[output.name], value = given, forward.outputs[output.name]
        sweep.accept(Share(value, Input(given.name, "float", given.axes), (), frozenset(given.axes) - value.axes, ()))
    sweep.run()
    found = {tensor: sweep.gradient_of(inputs[tensor.name]) for tensor in op.inputs if tensor.name in inputs}
    return Derived(op, forward, context, upstream, {tensor: value for tensor, value in found.items() if value})


def beside(tensor: Tensor, name: str) -> Tensor:
    """Of the same type, with its `...` as it is after broadcasting."""
    shape = tuple(replace(item, at=None) for item in tensor.shape)
    return Tensor(name=name, dtype=tensor.dtype, shape=shape, span=tensor.span, is_whole=True)
