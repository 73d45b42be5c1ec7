"""Long programs, which are run as stages that each store what the next one starts from."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from opgen.loops.algebra import unchanged
from opgen.loops.values import WHOLE_LOOPS, Entry, Reduction, Table, Value
from opgen.loops.version import Version
from opgen.passes.blocks import bound_by
from opgen.passes.costs import cost
from opgen.runtime.python.math.graph import with_args
from opgen.runtime.python.math.nodes import Choice, Scan
from opgen.targets.target import Target

# Up to this many passes, one after the other, it is quicker to compute a value again in each.
_MOST_PASSES = 4
_WORTH_STORING = 6


def cut_into_stages(version: Version, target: Target) -> Version:
    """Stores what each of many passes would compute again from the start, and the result of each costly choice."""
    values = version.values()
    passes: dict[Value, int] = {}
    for value in values:
        passes[value] = max((passes[arg] for arg in value.args), default=0) + isinstance(value, Reduction)
    is_long = max(passes.values(), default=0) > _MOST_PASSES
    if version.is_in_blocks or not (is_long or any(isinstance(value, Choice) for value in values)):
        return version
    read_again = _read_again(values, passes) if is_long else set()
    inner, results = bound_by(values), {store.value for store in version.stores}

    done: dict[Value, Value] = {}
    effort: dict[Value, int] = {}
    has_scan: set[Value] = set()
    for value in values:
        done[value] = with_args(value, done.__getitem__)
        version.labels.inherit(value, done[value])
        is_whole = isinstance(value, WHOLE_LOOPS)
        if isinstance(value, Scan) or (not is_whole and not has_scan.isdisjoint(value.args)):
            # Storing its steps would take memory that running it again does not.
            has_scan.add(value)
        own = sum(effort[arg] for arg in set(value.args) if arg.axes == value.axes)
        effort[value] = 0 if is_whole else min(cost(value) + own, _WORTH_STORING)
        over = version.space.ordered(value.axes & inner)
        is_wanted = isinstance(value, Choice) or value in read_again
        if is_wanted and over and effort[value] == _WORTH_STORING and value not in results and value not in has_scan:
            table = Table(done[value], over)
            done[value], effort[value] = Entry(table), cost(Entry(table))
            for each in (table, done[value]):
                version.labels.inherit(value, each)
    staged = version.rewritten(unchanged, done)
    return replace(staged, is_long=is_long)


def _read_again(values: list[Value], passes: dict[Value, int]) -> set[Value]:
    """Those with several users, of which one is computed only by a later pass than their own."""
    uses = Counter(arg for value in values for arg in set(value.args))
    late_uses: Counter[Value] = Counter()
    found: set[Value] = set()
    for user in reversed(values):
        is_late = 0 < late_uses[user] == uses[user]
        # The late use may lie some steps on. It matters once the value follows a pass, since then a chain grows.
        if 0 < late_uses[user] < uses[user] and passes[user] and user.kind != "bool":
            found.add(user)
        for arg in set(user.args):
            waits = passes[arg] < passes[user] and user.axes >= arg.axes
            late_uses[arg] += waits or (is_late and user.axes == arg.axes)
            if waits and uses[arg] > 1:
                found.add(arg)
    return found
