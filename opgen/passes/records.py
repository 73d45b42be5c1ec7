"""Keeps the math that follows a `for` from needing memory for every step."""

from __future__ import annotations

from dataclasses import replace

from opgen.loops.algebra import at, rewritten, unchanged
from opgen.loops.statements import Store
from opgen.loops.values import Entry, Recorded, Reduction, Table, Value
from opgen.loops.version import Version
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import Index, Scan
from opgen.targets.target import Target


def record_results(version: Version, target: Target) -> Version:
    """An output that reads a loop's records only step by step is itself recorded, within that loop."""
    for position in range(len(version.body)):
        store = version.body[position]
        if isinstance(store, Store) and not isinstance(store.value, Entry) and (records := _records_under(store.value)):
            version = _recording(version, store, records)
    return version


def _records_under(root: Value) -> list[Entry]:
    """Those of one loop, if each of its steps could compute its own part of the value."""
    reached = walk([root], lambda value: () if isinstance(value, Entry) else value.args)
    entries = [value for value in reached if isinstance(value, Entry)]
    tables = [entry.table for entry in entries if isinstance(entry.table, Recorded)]
    if (
        not tables
        or len(tables) < len(entries)
        or any(each.fold is not tables[0].fold or each.is_reversed for each in tables)
    ):
        return []
    apart, users = tables[0].fold.axes | {tables[0].axis}, set[Value](entries)
    for value in reached:
        if not users.isdisjoint(value.args) or tables[0].axis in value.axes:
            users.add(value)
            crossed = (
                value.over if isinstance(value, Reduction | Table) else [value.axis] if isinstance(value, Scan) else []
            )
            if not apart.isdisjoint(crossed):
                return []
    return entries


def _recording(version: Version, store: Store, entries: list[Entry]) -> Version:
    tables = [entry.table for entry in entries if isinstance(entry.table, Recorded)]
    fold, axis, labels = tables[0].fold, tables[0].axis, version.labels
    sources: dict[Value, Value] = {Entry(table): fold.records[table.position].source for table in tables}
    value = at(rewritten([store.value], unchanged, labels, sources)[store.value], axis, Index(fold.axis), labels)
    over = version.space.ordered(store.place.axes - fold.axes)
    record = Table(value, tuple(each for each in over if each != axis), fold.axes | {fold.axis})
    longer = replace(fold, records=(*fold.records, record))
    stored = replace(store, value=Entry(Recorded(longer, len(fold.records), axis, over)))
    position = version.body.index(store)
    body = version.rewritten(unchanged, {fold: longer}).body
    return version.with_body([*body[:position], stored, *body[position + 1 :]])
