"""Lifts the groups, and makes one op of those whose math is the same."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from opgen.fusion.drafts import Draft, Drafted, drafted
from opgen.fusion.graph import Node
from opgen.fusion.grouping import Group, Policy, groups_of
from opgen.fusion.inference import Inferred
from opgen.fusion.lifting import Lifted
from opgen.fusion.names import OpNames
from opgen.fusion.plan import Fusion, assumptions_of
from opgen.fusion.rules.base import Unsayable
from opgen.fusion.spec_text import Written


class _Lifting(NamedTuple):
    group: Group
    nodes: list[Node]
    drafted: Drafted
    assumptions: list[str]


class Candidates:
    def __init__(self, model: Inferred, policies: Sequence[Policy], taken: Collection[Node], names: OpNames) -> None:
        self._model, self._taken = model, taken
        self._lifted: dict[tuple[object, ...], _Lifting | Node] = {}
        cuts = [self._cut(policy) for policy in policies]
        alike: dict[Draft, dict[Group, _Lifting]] = {}
        for each in (each for cut in cuts for each in cut):
            alike.setdefault(each.drafted.draft, {})[each.group] = each
        self.specs: dict[str, str] = {}
        """The text of each op, by its name."""
        fusions = {}
        for members in (list(each.values()) for each in alike.values()):
            name = names.for_group(model, members[0].nodes)
            written = Written(name, [each.drafted for each in members], members[0].nodes)
            self.specs[name] = written.text
            for group, nodes, own, assumptions in members:
                owned, attributes = frozenset(group.owned), written.attributes_of(own)
                fusions[group] = Fusion(name, nodes, owned, own.inputs, group.outputs, attributes, assumptions)
        self.cuts = [[fusions[each.group] for each in cut] for cut in cuts]
        """For each policy, fusions that can all be kept together."""

    def _cut(self, policy: Policy) -> list[_Lifting]:
        """A node that its group cannot say is cut out, and the rest is grouped again."""
        alone: set[Node] = set()
        while True:
            found = [self._lift(group) for group in groups_of(self._model, policy, self._taken, alone)]
            if alone >= (faulty := {each for each in found if isinstance(each, Node)}):
                return [each for each in found if not isinstance(each, Node)]
            alone |= faulty

    def _lift(self, group: Group) -> _Lifting | Node:
        key = (*group.nodes, *group.outputs)
        if key not in self._lifted:
            try:
                lifted = Lifted(self._model, group.nodes[::-1], group.outputs)
                self._lifted[key] = _Lifting(group, group.nodes[::-1], drafted(lifted), assumptions_of(lifted))
            except Unsayable as refusal:
                self._lifted[key] = refusal.node or group.nodes[len(group.nodes) // 2]
        return self._lifted[key]
