"""Cuts the graph into groups that one kernel could run. Each grows from its last node towards its inputs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.fusion.graph import Node
from opgen.fusion.inference import Inferred
from opgen.fusion.rules.base import Role

_MOST_NODES, _MOST_PRODUCTS = 64, 2
_MOVES = {"view", "move"}
_LIGHT = {*_MOVES, "pointwise"}


class Policy(NamedTuple):
    """Where work goes that could be the end of one kernel or the start of the next."""

    is_early: bool
    """With the product or the window that comes before it."""
    takes_all: bool = False
    """Even what cannot gain is a group."""


@dataclass(eq=False)
class Group:
    nodes: list[Node] = field(default_factory=list)
    """The last one first."""
    owned: set[Node] = field(default_factory=set)
    outputs: list[str] = field(default_factory=list)
    after: dict[Node, tuple[Role, ...]] = field(default_factory=dict)
    """For each node, the heavy work between it and the end."""


def groups_of(model: Inferred, policy: Policy, taken: Collection[Node], alone: Collection[Node]) -> list[Group]:
    """No group has a node that is `taken`, or another beside one that must stay `alone`."""
    groups: list[Group] = []
    homes: dict[Node, list[Group]] = {}
    for node in reversed(model.graph.nodes):
        if node not in model.calls or node in taken:
            continue
        role, outputs = model.calls[node].role, model.graph.used_outputs(node)
        # What reads only a shape can get it elsewhere.
        users = [each for name in outputs for each in model.graph.consumers[name] if not model.is_known(each)]
        is_output = any(name in model.graph.outputs for name in outputs)
        around = list(dict.fromkeys(group for user in users for group in homes.get(user, ())))
        willing = [each for each in around if node not in alone and _accepts(model, policy, each, node, users)]
        is_inner = not is_output and all(user in homes for user in users) and willing == around != []
        first = min(willing, key=lambda group: group.nodes[0].index, default=None)
        if is_inner and (len(willing) == 1 or role in _MOVES):
            joined = willing
        elif first and role == "pointwise" and _may_be_stored_by(model, first, users, homes):
            joined = [first]
            first.outputs[:0] = outputs
        elif policy.takes_all or role not in ("view", "join") and (role != "dense" or policy.is_early):
            joined = [Group(outputs=outputs)]
            groups += joined
        else:
            continue
        for group in joined:
            group.after[node] = _after(model, group, users)
            group.nodes.append(node)
            group.owned |= {node} if role not in _MOVES or len(group.nodes) == 1 else set()
        if node not in alone:
            homes[node] = joined
    return [each for each in reversed(groups) if policy.takes_all or _may_gain(model, each)]


def _after(model: Inferred, group: Group, users: list[Node]) -> tuple[Role, ...]:
    paths = [(model.calls[user].role, *group.after[user]) for user in users if user in group.after]
    return max((tuple(role for role in path if role not in _LIGHT) for path in paths), key=len, default=())


def _accepts(model: Inferred, policy: Policy, group: Group, node: Node, users: list[Node]) -> bool:
    role, after = model.calls[node].role, _after(model, group, users)
    roles = [model.calls[each].role for each in group.nodes]
    products = roles.count("product") + roles.count("dense")
    if len(group.nodes) >= _MOST_NODES or (role == "join" and not policy.takes_all):
        return False
    # These read each element many times, so what comes before them would be stored anyway.
    if {"dense", "window", "gather", "join"}.intersection(after):
        return role in _MOVES and "dense" not in after
    if role in ("dense", "window"):
        return policy.is_early and not after and products < _MOST_PRODUCTS and "reduction" not in roles
    if role == "product":
        is_attention = after[-1:] == ("product",) and set(after[:-1]) == {"reduction"}
        return products < _MOST_PRODUCTS and (is_attention or "product" not in after)
    if after[:1] == ("product",) and role not in _MOVES:
        is_scaling = role == "pointwise" and any(map(_is_number, model.calls[node].inputs))
        is_weights = len(after) == 1 and _leads_to_softmax(model, node)
        return is_scaling or is_weights or (role == "pointwise" and not policy.is_early)
    return True


def _is_number(facts: object) -> bool:
    return getattr(getattr(facts, "value", None), "size", 0) == 1


def _leads_to_softmax(model: Inferred, node: Node, depth: int = 6) -> bool:
    """Whether a row of its values is normalised, at most so many light nodes before it."""
    if node not in model.calls or (role := model.calls[node].role) not in _LIGHT:
        return node in model.calls and model.calls[node].role == "reduction" and "Norm" not in node.op
    sources = model.graph.sources(node)
    return depth > 0 and any(_leads_to_softmax(model, each, depth - (role != "view")) for each in sources)


def _may_be_stored_by(model: Inferred, group: Group, users: list[Node], homes: dict[Node, list[Group]]) -> bool:
    """As one more output, which nothing reads before the group has run."""
    is_row_wise = all(model.calls[each].role in {*_LIGHT, "reduction"} for each in group.nodes)
    # A group runs where its last node stood.
    readers = [each for user in users for each in [home.nodes[0] for home in homes.get(user, ())] or [user]]
    return is_row_wise and all(each.index >= group.nodes[0].index for each in readers)


def _may_gain(model: Inferred, group: Group) -> bool:
    """The runtime does a product alone as well as any kernel."""
    roles = [model.calls[each].role for each in group.nodes if model.calls[each].role != "view"]
    return roles not in (["dense"], ["product"])
