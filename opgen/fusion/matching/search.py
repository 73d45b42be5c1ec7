"""Looks for a project's ops at every tensor of a model."""

from __future__ import annotations

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from opgen.fusion.graph import Node, in_order
from opgen.fusion.inference import Inferred
from opgen.fusion.lifting import Lifted, Place
from opgen.fusion.matching.fitting import TOLERANCE, Fit, Fitting, Misfit
from opgen.fusion.matching.forms import Forms, unguarded
from opgen.fusion.matching.patterns import Pattern, number_of, patterns_of
from opgen.fusion.matching.unify import Binding, Matcher
from opgen.fusion.plan import Fusion, assumptions_of
from opgen.fusion.rules.base import Unsayable
from opgen.lang.program import Program
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Math
from opgen.runtime.python.model.formula_text import formula_text
from opgen.spec.model import Op

_MOST_NODES, _MOST_BINDINGS = 64, 32
_GUARD = "no score is NaN; where every key of a row is masked, the op's own rule holds"


class Closest(NamedTuple):
    progress: int
    node: Node | None
    difference: str


class Search:
    def __init__(self, model: Inferred, programs: Sequence[Program]) -> None:
        self._model = model
        self._patterns = [
            (each, max(each.outputs.values(), key=lambda value: len(walk([value]))), _forms_of(each.op))
            for program in programs
            for each in patterns_of(program)
        ]
        self.closest = {each.op.name: Closest(0, None, "") for each in programs}
        self._barren: set[Hashable] = set()
        found = [
            each for node in model.calls for name in model.graph.used_outputs(node) for each in self._at(node, name)
        ]
        self.fusions: list[Fusion] = []
        taken: set[Node] = set()
        # Of two with the same work, that which adds no move is the plainer.
        for fusion in sorted(found, key=lambda each: (-len(each.owned), len(each.expanded))):
            if fusion.owned and taken.isdisjoint(fusion.owned):
                self.fusions.append(fusion)
                taken |= fusion.owned

    def _upstream(self, root: Node) -> list[Node]:
        """The nearest nodes that the root's value comes through."""
        nodes = [root]
        for node in nodes:
            sources = (each for each in self._model.graph.sources(node) if each in self._model.calls)
            nodes += [each for each in dict.fromkeys(sources) if each not in nodes][: _MOST_NODES - len(nodes)]
        return nodes

    def _likeness(self, nodes: list[Node], tensor: str) -> Hashable:
        """Equal for the same place in two layers."""
        numbers, facts = {tensor: 0}, self._model.facts

        def of_tensor(name: str) -> Hashable:
            known = facts[name].value
            small = known is not None and known.size < 8 and tuple(known.flat)
            return numbers.setdefault(name, len(numbers)), facts[name].dtype, facts[name].shape, small

        return tuple(
            (node.op, repr(node.attributes), *map(of_tensor, filter(None, node.outputs + node.inputs)))
            for node in nodes
        )

    def _at(self, root: Node, tensor: str) -> list[Fusion]:
        nodes = self._upstream(root)
        if (likeness := self._likeness(nodes, tensor)) in self._barren or not (lifted := self._lift(nodes, tensor)):
            return []
        places: defaultdict[Math, list[Place]] = defaultdict(list)
        for place, value in lifted.values.items():
            places[value].append(place)
        targets = {each: Forms(lifted.axes.size_of, places, drops_guards=each) for each in (False, True)}
        found: dict[str, Fusion] = {}
        for pattern, main, forms in self._patterns:
            if pattern.op.name not in found:
                matcher = Matcher(forms, targets[pattern.is_guarded], TOLERANCE)
                if fit := self._fit(pattern, main, matcher, lifted, places):
                    found[pattern.op.name] = self._fusion(pattern, fit, root)
        if not found:
            self._barren.add(likeness)
        return list(found.values())

    def _lift(self, nodes: list[Node], tensor: str) -> Lifted | None:
        while nodes:
            try:
                return Lifted(self._model, nodes, [tensor])
            except Unsayable as refusal:
                if refusal.node is nodes[0]:
                    break
                nodes = (
                    [each for each in nodes if each is not refusal.node] if refusal.node else nodes[: len(nodes) // 2]
                )
        return None

    def _fit(
        self, pattern: Pattern, main: Math, matcher: Matcher, lifted: Lifted, places: dict[Math, list[Place]]
    ) -> Fit | None:
        [output] = lifted.outputs
        root, misses = self._model.graph.producers[output.tensor], []
        for binding in itertools.islice(matcher.match(main, lifted.values[output], Binding()), _MOST_BINDINGS):
            try:
                return Fitting(pattern, lifted, places, binding).fit()
            except Misfit as misfit:
                misses.append(Closest(len(binding.values) + 1, root, f"the steps are the same, but {misfit}"))
        progress, wanted, found = matcher.closest
        misses += [Closest(progress, root, f"the op has {wanted} where the model has {found}")] if wanted else []
        best = self.closest[pattern.op.name]
        self.closest[pattern.op.name] = max(
            # Of two that get as far, the later place has more of the model's nodes behind it.
            [*misses, best] if best.node else [best, *misses],
            key=lambda it: it.progress,
        )
        return None

    def _fusion(self, pattern: Pattern, fit: Fit, root: Node) -> Fusion:
        model, op, graph = self._model, pattern.op, self._model.graph
        inputs = [fit.tensors.get(each.name, "") for each in op.inputs]

        def sources(node: Node) -> list[Node]:
            return [each for each in graph.makers_of(set(node.inputs) - set(inputs)) if each in model.calls]

        nodes = sorted(in_order([root], sources), key=lambda node: node.index)
        ready = max((each.index for each in graph.makers_of(inputs) if not _is_constant(model, each)), default=-1)
        outputs = [fit.tensors.get(each.name, "") for each in op.outputs]
        # An earlier tensor may be a source of the op's own inputs.
        outputs = [name if name and graph.producers.get(name) in nodes else "" for name in outputs]
        outputs = [name if name and _is_read_after(model, name, nodes, ready) else "" for name in outputs]
        outputs = [
            name or ("" if each.optional else graph.fresh("unused"))
            for name, each in zip(outputs, op.outputs, strict=True)
        ]
        notes = [f"its sizes meet {formula_text(each)}" for each in op.requires if each.sizes]
        with contextlib.suppress(Unsayable):
            lifted = Lifted(model, nodes, [name for name in outputs if name in graph.producers])
            notes += assumptions_of(lifted)
            is_guarded = pattern.is_guarded or any(unguarded(each) is not each for each in lifted.values.values())
            notes += [_GUARD] * is_guarded
        expanded = {at: fit.expanded[each.name] for at, each in enumerate(op.inputs) if each.name in fit.expanded}
        owned = {node for node in nodes if model.calls[node].role not in ("view", "move")}
        if not owned and any(model.calls[node].role == "move" for node in nodes):
            owned = set(nodes)
        return Fusion(op.name, nodes, frozenset(owned), inputs, outputs, fit.attributes, notes, expanded)


def _is_constant(model: Inferred, node: Node) -> bool:
    return all(model.facts[name].is_constant for name in node.outputs if name)


def _is_read_after(model: Inferred, tensor: str, nodes: list[Node], index: int) -> bool:
    is_last = model.graph.producers[tensor] is nodes[-1]
    return is_last or all(each in nodes or each.index > index for each in model.graph.consumers[tensor])


def _forms_of(op: Op) -> Forms:
    return Forms(lambda name: number_of(op, name), drops_guards=True)
