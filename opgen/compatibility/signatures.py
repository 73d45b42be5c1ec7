"""Compares what a node of an op may have: its tensors, their dtypes and its attributes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from opgen.compatibility.changes import Change
from opgen.runtime.python.model.formula_text import formula_text
from opgen.spec.dtypes import DTYPES
from opgen.spec.model import Array, Attribute, Combination, Op, Tensor
from opgen.wording import plural


def show(value: Any) -> str:
    return repr(value.nested() if isinstance(value, Array) else list(value) if isinstance(value, tuple) else value)


def _same(left: Any, right: Any) -> bool:
    """NaN is the same as NaN."""
    return bool(left == right) or repr(left) == repr(right)


def position_changes(side: str, old: Sequence[Tensor], new: Sequence[Tensor]) -> Iterator[Change]:
    """A node gives its tensors by position, so a name matters only as a sign of what has moved."""
    old_names, new_names = [each.name for each in old], [each.name for each in new]
    for position, name in enumerate(old_names):
        if name in new_names and new_names.index(name) != position:
            reason = f"{side}s are reordered: `{name}` moved from position {position} to {new_names.index(name)}"
            yield Change("breaking", reason)
        elif name not in new_names and position < len(new) and new_names[position] not in old_names:
            yield Change("safe", f"{side} `{name}` is renamed to `{new_names[position]}`; nodes go by position")
        elif name not in new_names:
            yield Change("breaking", f"{side} `{name}` is removed")
    for position, tensor in enumerate(new):
        if tensor.name in old_names or (position < len(old) and old_names[position] not in new_names):
            continue
        if not tensor.omittable:
            yield Change("breaking", f"new required {side} `{tensor.name}`")
        elif position < len(old) or (old and old[-1].variadic):
            yield Change("breaking", f"new {side} `{tensor.name}` takes a position that nodes already use")
        else:
            yield Change("safe", f"new optional {side} `{tensor.name}`")


def tensor_changes(side: str, old: Tensor, new: Tensor) -> Iterator[Change]:
    subject = f"{side} `{new.name}`"
    if old.omittable and not new.omittable:
        yield Change("breaking", f"{subject} is now required")
    elif new.omittable and not old.omittable:
        yield Change("safe", f"{subject} is now optional")
    elif not _same(old.default, new.default):
        yield Change("breaking", f"the default of {subject} changed from {show(old.default)} to {show(new.default)}")
    if old.variadic != new.variadic:
        yield Change(
            "breaking" if old.variadic else "safe", f"{subject} is {'no longer' if old.variadic else 'now'} variadic"
        )
    if old.variadic and new.variadic and old.count != new.count:
        was, now = (f"`{formula_text(each.count)}`" if each.count else "the node's choice" for each in (old, new))
        # Without one, every node stays valid, but the op leaves torch.
        yield Change("breaking" if new.count else "warning", f"the count of {subject} changed from {was} to {now}")
    elif new.count and not old.variadic:
        yield Change("breaking", f"{subject} must now have `{formula_text(new.count)}` tensors")
    if old.range != new.range:
        yield Change("safe", f"the `range` of {subject} changed, which only test data follows")


def chosen_by_node(op: Op, other: Op, types: Combination) -> tuple[str, ...] | None:
    """The dtypes of the inputs and attributes that both versions have. None if a node would need another attribute."""
    shared = sorted((each.name, name) for name, each in op.choosers.items() if each.name in _chooser_names(other))
    for name, each in op.choosers.items():
        if each.name not in _chooser_names(other) and each.default not in (None, types[name].name):
            return None
    inputs = op.inputs[: len(other.inputs)]
    return (*(each.dtype_in(types).name for each in inputs), *(types[variable].name for _, variable in shared))


def _chooser_names(op: Op) -> list[str]:
    return [each.name for each in op.choosers.values()]


def _type_table(op: Op, other: Op) -> dict[tuple[str, ...], tuple[str, ...]]:
    """The dtypes of the outputs for those that a node chooses, among the tensors that both versions have."""
    outputs = op.outputs[: len(other.outputs)]
    return {
        chosen: tuple(each.dtype_in(types).name for each in outputs)
        for types in op.combinations
        if (chosen := chosen_by_node(op, other, types)) is not None
    }


def dtype_changes(old: Op, new: Op) -> Iterator[Change]:
    before, after = _type_table(old, new), _type_table(new, old)
    affected: dict[tuple[bool, str], list[str]] = {}
    for position, tensor in enumerate(new.inputs[: len(old.inputs)]):
        had, has = ({row[position] for row in table} for table in (before, after))
        for is_lost, dtypes in ((True, had - has), (False, has - had)):
            if dtypes:
                key = (is_lost, ", ".join(name for name in DTYPES if name in dtypes))
                affected.setdefault(key, []).append(f"`{tensor.name}`")
    for (is_lost, listed), names in affected.items():
        subject = f"{plural('input', len(names))} {', '.join(names)}"
        yield Change(
            "breaking" if is_lost else "safe", f"{listed} {'removed from' if is_lost else 'added to'} {subject}"
        )

    def described(row: tuple[str, ...]) -> str:
        names = [each.name for each in new.inputs[: len(old.inputs)]]
        names += sorted({*_chooser_names(old)}.intersection(_chooser_names(new)))
        return ", ".join(f"`{name}` {dtype}" for name, dtype in zip(names, row, strict=True))

    if not any(is_lost for is_lost, _ in affected) and (lost := [row for row in before if row not in after]):
        yield Change("breaking", f"a combination of dtypes is removed: {described(lost[0])}")
    elif not affected and (gained := [row for row in after if row not in before]):
        yield Change("safe", f"a combination of dtypes is added: {described(gained[0])}")
    for position, tensor in enumerate(new.outputs[: len(old.outputs)]):
        for row, outputs in before.items():
            if (now := after.get(row, outputs)[position]) != outputs[position]:
                yield Change(
                    "breaking", f"the dtype of output `{tensor.name}` changed from {outputs[position]} to {now}"
                )
                break


def _limits(attribute: Attribute) -> tuple[Any, Any, tuple[Any, ...]]:
    """Its lowest and highest value, and all of them if they are few."""
    if attribute.type == "bool":
        return 0, 1, (0, 1)
    low, high = attribute.min, attribute.max
    if not attribute.choices and isinstance(low, int) and isinstance(high, int) and high - low < 4096:
        return low, high, tuple(range(low, high + 1))
    return low, high, attribute.choices


def accepts(attribute: Attribute, element: Any) -> bool:
    low, high = (0, 1) if attribute.type == "bool" else (attribute.min, attribute.max)
    in_range = (low is None or element >= low) and (high is None or element <= high)
    return in_range and (not attribute.choices or any(_same(element, each) for each in attribute.choices))


def _covers(wide: Attribute, narrow: Attribute) -> bool:
    """Whether `wide` accepts every element that `narrow` does."""
    low, high, listed = _limits(narrow)
    if listed:
        return all(accepts(wide, each) for each in listed)
    least, most, choices = _limits(wide)
    fits_below = least is None or (low is not None and low >= least)
    return not choices and fits_below and (most is None or (high is not None and high <= most))


def _allowed(attribute: Attribute) -> str:
    if attribute.choices or attribute.type == "bool":
        return f"one of {', '.join(map(show, attribute.choices or (0, 1)))}"
    ends = (("at least", attribute.min), ("at most", attribute.max))
    return " and ".join(f"{words} {end}" for words, end in ends if end is not None) or "any value"


def _stored_type(attribute: Attribute) -> str:
    return "int" if attribute.type == "bool" else attribute.type + (f" of {attribute.dtype}" if attribute.dtype else "")


def _attribute_changes(old: Attribute, new: Attribute) -> Iterator[Change]:
    subject = f"attribute `{new.name}`"
    if _stored_type(old) != _stored_type(new):
        yield Change("breaking", f"the type of {subject} changed from {_stored_type(old)} to {_stored_type(new)}")
        return
    if new.required and not old.required:
        yield Change("breaking", f"{subject} is now required")
    elif old.required and not new.required:
        yield Change("safe", f"{subject} is no longer required")
    elif not _same(old.default, new.default):
        yield Change("breaking", f"the default of {subject} changed from {show(old.default)} to {show(new.default)}")
    if not _covers(new, old):
        yield Change("breaking", f"the range of {subject} is narrowed from {_allowed(old)} to {_allowed(new)}")
    elif not _covers(old, new):
        yield Change("safe", f"the range of {subject} is widened from {_allowed(old)} to {_allowed(new)}")
    if new.length not in (None, old.length):
        yield Change("breaking", f"{subject} must now have length {new.length}")
    elif new.length != old.length:
        yield Change("safe", f"{subject} may now have any length")


def attribute_changes(old: Op, new: Op) -> Iterator[Change]:
    for attribute in old.attributes:
        if (successor := new.attribute(attribute.name)) is None:
            yield Change("breaking", f"attribute `{attribute.name}` is removed")
        else:
            yield from _attribute_changes(attribute, successor)
    for attribute in new.attributes:
        if old.attribute(attribute.name) is None and attribute.required:
            yield Change("breaking", f"new required attribute `{attribute.name}`")
        elif old.attribute(attribute.name) is None:
            yield Change("safe", f"new optional attribute `{attribute.name}`")


def with_common_tensors(old: Op, new: Op) -> tuple[Op, Op]:
    """Both versions, cut to the tensors whose names they share, in one order."""
    inputs = [each.name for each in old.inputs if any(each.name == other.name for other in new.inputs)]
    outputs = [each.name for each in old.outputs if any(each.name == other.name for other in new.outputs)]

    def cut(op: Op) -> Op:
        return replace(op, inputs=tuple(map(op.tensor, inputs)), outputs=tuple(map(op.tensor, outputs)))

    return cut(old), cut(new)


def can_share_calls(old: Op, new: Op) -> bool:
    """Whether the old op's tensors and attributes can be handed to the new one at all."""
    for attribute in new.attributes:
        earlier = old.attribute(attribute.name)
        if _stored_type(earlier) != _stored_type(attribute) if earlier else attribute.required:
            return False
    return all(
        b.variadic >= a.variadic and b.omittable >= a.omittable for a, b in zip(old.inputs, new.inputs, strict=False)
    )
