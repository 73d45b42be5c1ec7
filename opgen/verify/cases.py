"""The calls that `opgen test` makes for one type combination."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opgen.spec.model import ELLIPSIS, Combination
from opgen.verify.data import Plan, Sizes, another_value, fill, free_sizes, plain, plan_call, required_attributes
from opgen.verify.oracle import Oracle
from opgen.verify.subject import Case, Subject

# Nothing, one, and each side of every vector width and of four vectors.
EDGE_LENGTHS = (0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129)
_ATTEMPTS = 60
_MOST_VARIED_SETS = 6
_LARGE_VOLUME = {"compute": 400_000, "cpp": 60_000}
_LONGEST_FOR_A_BODY = 5000


class Cases:
    def __init__(self, subject: Subject, combination: Combination, oracle: Oracle | None, seed: int) -> None:
        self.subject, self.op, self.combination, self.oracle = subject, subject.op, combination, oracle
        self.rng = np.random.default_rng([abs(seed), self.op.combinations.index(combination)])
        self.names = free_sizes(self.op)
        self.refusal = ""
        """Why the last call that could not be made was not."""

    def attribute_sets(self) -> list[dict[str, Any]]:
        """The defaults, each example's, and each choice of each attribute."""
        base = required_attributes(self.op)
        sets = [base, *({name: plain(value) for name, value in each.attributes.items()} for each in self.op.examples)]
        for attribute in self.op.attributes:
            if attribute.of:
                # The type combination settles it.
                continue
            choices = (
                (False, True) if attribute.type == "bool" else () if attribute.type.endswith("s") else attribute.choices
            )
            sets += [{**base, attribute.name: choice} for choice in choices if choice != attribute.default]
        return [each for position, each in enumerate(sets) if each not in sets[:position]]

    def _plan(self, attributes: dict[str, Any], chosen: Sizes) -> Plan | None:
        """Sizes that are not chosen are small, and are drawn until the spec accepts them."""
        for attempt in range(_ATTEMPTS):
            highest = 3 + attempt // 2
            sizes: Sizes = {}
            for name in self.names:
                attribute = self.op.attribute(name)
                if name in self.op.groups:
                    sizes[name] = tuple(int(size) for size in self.rng.integers(1, 4, self.rng.integers(0, 3)))
                elif not attribute or attempt >= _ATTEMPTS // 3:
                    sizes[name] = int(self.rng.integers(1, highest + 1))
                else:
                    sizes[name] = attributes.get(name, attribute.default)
            try:
                return plan_call(self.subject, sizes | chosen, attributes, self.rng)
            except ValueError as error:
                self.refusal = str(error)
        return None

    def make(self, attributes: dict[str, Any], chosen: Sizes) -> Iterator[Case]:
        """One case, or none if there is no valid call with these sizes."""
        case = None
        if plan := self._plan(attributes, chosen):
            try:
                case = fill(self.subject, plan, self.combination, self.rng, self.oracle)
            except ValueError as error:
                self.refusal = str(error)
        yield from filter(None, [case])

    def ordinary(self) -> Iterator[Case]:
        sets = self.attribute_sets()
        for attributes in sets:
            for _ in range(3):
                yield from self.make(attributes, {})
        for name, (length, attributes) in itertools.product(self.names, zip(EDGE_LENGTHS, itertools.cycle(sets))):
            yield from self.make(attributes, {name: (length,) if name in self.op.groups else length})
        for attributes in sets:
            yield from self.make(attributes, dict.fromkeys(self.op.groups, ()))
            # Two long axes at once, as a tile of an outer product needs.
            for pair in itertools.islice(itertools.combinations(self.names, 2), 6):
                yield from self.make(
                    attributes,
                    {
                        name: (size,) if name in self.op.groups else size
                        for name, size in zip(pair, (9, 37), strict=True)
                    },
                )
            for case in self.make(attributes, {}):
                yield from self._with_omissions(case)
        for case in self.make(sets[0], {ELLIPSIS: (2, 3)} if ELLIPSIS in self.names else {}):
            yield from self._broadcast(case)

    def with_other_numbers(self) -> Iterator[Case]:
        """Each numeric attribute in turn at another value, since a default of 0 or 1 hides many mistakes."""
        axes = {item.at for tensor in self.op.tensors for item in tensor.shape}
        varied = [each for each in self.op.attributes if each.name not in {*self.op.sizes, *axes}]
        for attributes, attribute in itertools.product(self.attribute_sets()[:_MOST_VARIED_SETS], varied):
            if (value := another_value(attribute, attributes.get(attribute.name, attribute.default))) is not None:
                for _ in range(3):
                    yield from self.make({**attributes, attribute.name: value}, {})

    def _with_omissions(self, case: Case) -> Iterator[Case]:
        omittable = [position for position, tensor in enumerate(self.op.inputs) if tensor.omittable]
        omissions = [[position] for position in omittable]
        if len(omittable) > 1:
            omissions.append(omittable)
        for gone in omissions:
            yield replace(
                case, inputs=[None if position in gone else array for position, array in enumerate(case.inputs)]
            )
        for tensor in self.op.outputs:
            if tensor.optional and len(self.op.outputs) > 1:
                yield replace(case, omitted_outputs=frozenset([tensor.name]))

    def _broadcast(self, case: Case) -> Iterator[Case]:
        """Each input in turn with one axis of its `...` cut to 1."""
        batched = [position for position, tensor in enumerate(self.op.inputs) if ELLIPSIS in tensor.groups]
        if self.op.form != "compute" or len(batched) < 2:
            return
        for position in batched:
            for axis in range(case.inputs[position].ndim):
                inputs = [*case.inputs[:position], case.inputs[position].take([0], axis), *case.inputs[position + 1 :]]
                with contextlib.suppress(ValueError):
                    self.subject.rule([each if each is None else each.shape for each in inputs], case.attributes)
                    yield replace(case, inputs=inputs)

    def non_finite(self) -> Iterator[Case]:
        """NaN or an infinity at one place in one float input that has no `range`."""
        floats = [
            position
            for position, each in enumerate(self.op.inputs)
            if each.dtype_in(self.combination).kind == "float" and not each.range
        ]
        sizes = {
            name: (19,) if name in self.op.groups else 19 for name in self.names[-1:] if not self.op.attribute(name)
        }
        for position, value, attributes in itertools.product(floats, (np.nan, np.inf, -np.inf), self.attribute_sets()):
            for case in self.make(attributes, sizes):
                if case.inputs[position] is not None and case.inputs[position].size:
                    case.inputs[position].flat[self.rng.integers(case.inputs[position].size)] = value
                    yield case

    def large(self) -> Iterator[Case]:
        """Enough work to be shared between threads."""
        names = [name for name in self.names if not self.op.attribute(name)]
        size = round(_LARGE_VOLUME[self.op.form] ** (1 / max(len(names), 1)))
        size = min(size, _LONGEST_FOR_A_BODY) if self.op.form == "cpp" else size
        for nearby in (size | 1, size // 16 * 16):
            for case in self.make(
                required_attributes(self.op), {name: (nearby,) if name in self.op.groups else nearby for name in names}
            ):
                yield case
                return
