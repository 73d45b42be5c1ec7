"""The call that `opgen bench` times: what `--shape` asks for, with the rest filled in."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from opgen.errors import Fault, suggest
from opgen.runtime.python.model.dtypes import numpy_dtype
from opgen.spec.dtypes import find_dtype
from opgen.spec.model import Combination, Op
from opgen.spec.values import parse_number
from opgen.verify.data import Plan, Sizes, free_sizes, plan_call, required_attributes
from opgen.verify.subject import Subject

_DEFAULT_VOLUME = {"compute": 500_000, "cpp": 50_000}
_LONGEST_DEFAULT = {"compute": 1 << 19, "cpp": 4096}
# Inputs are drawn as float64, and every tensor is held by both contenders.
_COPIES = 6


def settable(op: Op) -> list[str]:
    return list(dict.fromkeys([*free_sizes(op), *(attribute.name for attribute in op.attributes), *op.types]))


def parse_shape(text: str, ops: list[Op]) -> dict[str, str]:
    settings: dict[str, str] = {}
    known = list(dict.fromkeys(name for op in ops for name in settable(op)))
    for part in filter(str.strip, text.split(",")):
        name, equals, value = (each.strip() for each in part.partition("="))
        if not equals:
            raise Fault(
                f"--shape has `{part}` where NAME=VALUE belongs",
                help="as in N=128,D=768; write a group or a list as 4x32",
            )
        if name not in known:
            is_derived = any(dim.name == name for op in ops for dim in op.dims)
            problem = "follows from the other sizes" if is_derived else "is not a size or an attribute"
            raise Fault(f"`{name}` in --shape {problem}", help=suggest(name, known))
        if settings.setdefault(name, value) != value:
            raise Fault(f"--shape gives `{name}` twice")
    return settings


def _sizes(name: str, text: str) -> tuple[int, ...]:
    parts = text.split("x") if text else []
    if not all(part.isdecimal() and len(part) < 19 for part in parts):
        raise Fault(f"`{name}` in --shape must be a size, but is `{text}`", help="write a group as 4x32")
    return tuple(map(int, parts))


def combination_for(op: Op, settings: dict[str, str]) -> Combination:
    """Float32 where the op has it."""
    combination = {}
    for name, dtypes in op.types.items():
        chooser = op.choosers.get(name)
        given = settings.get(name) or (settings.get(chooser.name) if chooser else None)
        wanted = find_dtype(given or (chooser and chooser.default) or "float32")
        if given and wanted not in dtypes:
            help = suggest("", [dtype.name for dtype in dtypes])
            raise Fault(f"{op.name} cannot be timed with {name}={given}", help=help)
        combination[name] = wanted if wanted and wanted in dtypes else dtypes[0]
    return combination


def plan_for(subject: Subject, settings: dict[str, str], rng: np.random.Generator) -> Plan:
    op = subject.op
    attributes = required_attributes(op)
    for attribute in op.attributes:
        if (text := settings.get(attribute.name)) is not None and not attribute.of:
            items = [
                part if attribute.type.startswith("string") or parse_number(part) is None else parse_number(part)
                for part in (
                    text.split("/" if attribute.type == "strings" else "x") if attribute.type.endswith("s") else [text]
                )
            ]
            attributes[attribute.name] = items if attribute.type.endswith("s") else items[0]
    chosen: Sizes = {}
    try:
        values = subject.attribute_values(attributes)
    except (TypeError, ValueError) as error:
        raise Fault(str(error)) from None
    for name in free_sizes(op):
        if op.attribute(name):
            chosen[name] = values[name]
        elif name in settings:
            sizes = _sizes(name, settings[name])
            if name not in op.groups and len(sizes) != 1:
                raise Fault(f"`{name}` in --shape must be one size, but is `{settings[name]}`")
            chosen[name] = sizes if name in op.groups else sizes[0]

    rest = [name for name in free_sizes(op) if name not in chosen]
    given = math.prod(math.prod(size) if isinstance(size, tuple) else size for size in chosen.values())
    each = min((_DEFAULT_VOLUME[op.form] / max(given, 1)) ** (1 / max(len(rest), 1)), _LONGEST_DEFAULT[op.form])
    size = 2 ** round(math.log2(max(each, 1)))
    refusal = None
    for attempt in range(200 if rest else 1):
        filled: dict[str, Any] = {
            name: size if attempt == 0 else int(rng.integers(1, 2 * size + attempt)) for name in rest
        }
        try:
            plan = plan_call(
                subject,
                chosen | {name: (each,) if name in op.groups else each for name, each in filled.items()},
                attributes,
                rng,
            )
        except ValueError as error:
            refusal = refusal or error
            continue
        if marked := [
            name
            for name in plan.attributes
            if name in settings and name not in chosen and plan.attributes[name] != attributes[name]
        ]:
            return _with_axes(subject, plan, {name: attributes[name] for name in marked})
        return plan
    raise Fault(str(refusal), help="choose other sizes with --shape")


def _with_axes(subject: Subject, plan: Plan, axes: dict[str, Any]) -> Plan:
    """An `@axis` attribute follows from the groups' ranks, unless it was set."""
    try:
        return Plan(
            plan.sizes, plan.shapes, plan.attributes | axes, subject.rule(list(plan.shapes), plan.attributes | axes)
        )
    except ValueError as error:
        raise Fault(str(error), help="give the groups in --shape too, as in A=4x32") from None


def memory_size() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def check_fits(subject: Subject, plan: Plan, combination: Combination) -> None:
    shapes = [(subject.op.input_at(position), shape) for position, shape in enumerate(plan.shapes)]
    shapes += [(tensor, tuple(plan.rule.shape_of(tensor) or ())) for tensor in subject.op.outputs]
    needed = sum(
        math.prod(size for size in shape if isinstance(size, int))
        * numpy_dtype(tensor.dtype_in(combination).name).itemsize
        for tensor, shape in shapes
    )
    if needed * _COPIES > memory_size():
        amounts = f"about {needed * _COPIES / 1e9:,.0f} GB of memory, but there are {memory_size() / 1e9:,.0f}"
        message = f"{subject.op.name}: timing this shape takes {amounts}"
        raise Fault(message, help="choose smaller sizes with --shape")
