"""Prints a version for people, in a syntax like Python's."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator

from opgen.lang.notation import ATOM, COMPARISON, Text, applied, called, chosen, number
from opgen.loops import cpu_values as cpu
from opgen.loops import cuda_statements as cuda
from opgen.loops import statements as s
from opgen.loops import values as v
from opgen.loops.algebra import FALSE, TRUE, ZERO, call, conjuncts
from opgen.loops.binding import bind_values, is_free
from opgen.loops.naming import axis_name, index_name, name_for
from opgen.loops.version import Version
from opgen.naming import Namer
from opgen.runtime.python.math.graph import assert_never, walk
from opgen.runtime.python.math.nodes import Cast, Choice, Const, Convert, Index, Pointwise, Scalar, Scan
from opgen.runtime.python.model.formula_text import formula_text

_LONGEST_INLINED = 60
_LARGEST_WRITTEN_OUT = 12


def version_text(version: Version) -> str:
    printer = Printer(version)
    if not version.has_loops:
        return "".join(f"{line}\n" for line in printer.graph())
    is_named = any(isinstance(each, s.Let) for each in s.descend(version.body))
    body = version.body if is_named or _is_readable(version) else bind_values(version)
    return "".join(f"{line}\n" for line in printer.body(body))


def _is_readable(version: Version) -> bool:
    """Whether its values are short when they are written out whole."""
    sizes: dict[v.Value, int] = {}
    for value in version.values():
        sizes[value] = 1 + sum(sizes[arg] for arg in value.args if arg.axes and not v.place_of(value))
    return max(sizes.values(), default=0) <= _LARGEST_WRITTEN_OUT


def condition_text(version: Version) -> str:
    tests = [part for condition in version.conditions for part in conjuncts(condition.test)]
    return " and ".join(Printer(version).text(test).code for test in tests)


class Printer:
    def __init__(self, version: Version) -> None:
        self._version = version
        taken = {*(tensor.name for tensor in version.op.tensors), *(each.name for each in version.op.attributes)}
        self._namer = Namer(
            {*taken, *version.op.sizes, *(index_name(axis.name) for axis in version.space.axes)}.__contains__
        )
        self._texts: ChainMap[v.Value, Text] = ChainMap()
        self._names: dict[object, str] = {}

    def graph(self) -> Iterator[str]:
        values, labels = self._version.values(), self._version.labels
        uses = Counter([*(arg for value in values for arg in value.args), *s.roots_of(self._version.body)])
        for value in values:
            text = self._texts[value] = self.text(value)
            is_shared = uses[value] > 1 and not is_free(value) and not isinstance(value, v.Load)
            is_named = labels.names.get(value) not in (None, *(tensor.name for tensor in self._version.op.outputs))
            if is_shared or is_named or len(text.code) > _LONGEST_INLINED:
                self._texts[value] = Text(self._namer.fresh(name_for(value, labels)))
                yield f"{self._texts[value].code} = {text.code}"
        yield from self.body(self._version.body)

    def body(self, body: s.Body) -> Iterator[str]:
        for statement in body:
            yield self._statement(statement)
            if inner := s.body_of(statement):
                outer = self._namer, self._texts
                self._namer, self._texts = self._namer.child(), self._texts.new_child()
                yield from (f"  {line}" for line in self.body(inner))
                self._namer, self._texts = outer
                if isinstance(statement, s.Threads | s.InTiles):
                    self._name_carries(inner)

    def _name_carries(self, body: s.Body) -> None:
        """Those of a wrapped loop are read after the wrapper."""
        for carry in (carry for loop in body if isinstance(loop, s.Loop) for carry in loop.carries):
            self._namer.fresh(self._names[carry])

    def _name(self, thing: object, wanted: str) -> str:
        if thing not in self._names:
            self._names[thing] = self._namer.fresh(wanted)
        return self._names[thing]

    def _carry(self, carry: v.Carry) -> str:
        if carry not in self._names:
            self._names[carry] = self._namer.first_free(f"running_{carry.merge or carry.name}", f"running_{carry.name}")
        return self._names[carry]

    def memory(self, memory: str | v.Buffer) -> str:
        return memory if isinstance(memory, str) else self._name(memory, f"{memory.name}_buffer")

    def _place(self, place: v.Place, *more: str) -> str:
        # A block's start and the index within it are two terms with one stride.
        runs: list[list[str]] = []
        for at, (index, stride) in enumerate(zip(place.indices, place.strides, strict=True)):
            is_within = at > 0 and stride is place.strides[at - 1] and not isinstance(place.indices[at - 1], Index)
            if not is_within:
                runs.append([])
            runs[-1].append(self.text(index).code)
        indices = [" + ".join(code for code in run if code != "0") or "0" for run in runs]
        return f"{self.memory(place.memory)}[{', '.join([*indices, *more])}]"

    def _from(self, matrix: v.Matrix) -> str:
        return self._place(matrix.start, "...")

    def _codes(self, values: Iterable[v.Value]) -> list[str]:
        return [self.text(value).code for value in values]

    def _guarded(self, line: str, guard: v.Value) -> str:
        return line if guard is TRUE else f"if {self.text(guard).code}: {line}"

    def _statement(self, statement: s.Statement) -> str:
        match statement:
            case s.Store(place, value, guard):
                return self._guarded(f"{self._place(place)} = {self.text(value).code}", guard)
            case s.ToTile(place, value, guard):
                return self._guarded(f"tiled({self._place(place)}) = {self.text(value).code}", guard)
            case s.StorePair(place, even, odd, guard):
                return self._guarded(f"pair({self._place(place)}) = {', '.join(self._codes([even, odd]))}", guard)
            case s.Refuse(condition, message):
                return self._guarded(f"fail({message!r})", condition)
            case s.Declare(buffer):
                sizes = [*map(axis_name, buffer.axes), *(["lanes"] if buffer.lanes else [])]
                sizes[-1:] = [f"{sizes[-1]} in panels"] if buffer.panels else sizes[-1:]
                shares = f", in place of {self.memory(statement.in_place_of)}" if statement.in_place_of else ""
                return f"{self.memory(buffer)}: {buffer.kind}[{', '.join(sizes)}]{shares}"
            case s.Let(name, value):
                code, self._texts[value] = self.text(value).code, Text(self._namer.fresh(name))
                return f"{self._texts[value].code} = {code}"
            case s.Start(carry, value):
                return f"{self._carry(carry)} = {self.text(value).code}"
            case s.Update(carry, terms, home):
                target, term = self._place(home) if home else self._carry(carry), " * ".join(self._factors(terms))
                return f"{target} = {term}" if carry.merge is None else f"{target}.{carry.merge}({term})"
            case s.Define(limit, value):
                return f"{limit.name} = {self.text(value).code}"
            case s.Swap(_, home, filled, is_in_place=True):
                return f"{self.memory(home)} is now {self.memory(filled)}"
            case s.Swap(_, home, filled):
                return f"swap({self.memory(home)}, {self.memory(filled)})"
            case s.Multiply(result, left, right, _, axes):
                note = ", packed once" * statement.may_keep_packed
                note += ", or the left packed once if it is short" * statement.is_by_block
                note += " if it is a constant" * (statement.may_keep_packed and not statement.is_repeated)
                over = f"over {', '.join(map(axis_name, axes))}"
                note += ", zeros stay zero" if any(statement.zeros) else ""
                sign = "+=" if statement.adds else "="
                first = self._from(left)
                if statement.offsets:
                    first = f"patches({first}, {', '.join(self._place(each, '...') for each in statement.offsets)})"
                picked = "columns picked" if statement.is_one_row else "picked"
                note += f", {picked} by {self._place(statement.picks, '...')}" if statement.picks else ""
                note += f" where that is {self.text(statement.key).code}" if statement.key else ""
                return f"{self._from(result)} {sign} {first} @ {self._from(right)}, {over}{note}"
            case s.Deposit(how, value=value):
                return f"{self._element(statement.access)}.{how}({self.text(value).code})"
            case s.Sort(result, keys, _, count):
                return (
                    f"{self._place(result, '...')} = argsort({self._place(keys, '...')}, first={self.text(count).code})"
                )
            case s.Pad(result, _, source, rows, _, columns, stride, fill):
                parts = [" for ".join(self._codes(each[:2])) for each in (rows, columns)]
                more = f"stride={self.text(stride).code}", f"fill={self.text(fill).code}"
                return f"{self._place(result, '...')} = {called('padded', self._place(source, *parts), *more).code}"
            case s.GatherRow(result, source, offset, _, positions, plans, fill=fill):
                row = [] if offset is ZERO else [f"@{self.text(offset).code}"]
                given = [f"fill={self.text(fill).code}", f"by={self._place(plans, '...')}"]
                given += [] if statement.repeats is FALSE else [f"as_before={self.text(statement.repeats).code}"]
                picked = self._place(source, *row, f"@{self._place(positions, '...')}")
                return f"{self._place(result, '...')} = {called('gather', picked, *given).code}"
            case s.Loop():
                return self._loop(statement)
            case s.Branch(test):
                return f"if {self.text(test).code}:"
            case s.Threads(loops):
                return f"on threads, sharing {', '.join(axis_name(loop.axis) for loop in loops)}:"
            case s.InTiles():
                return "in transposed tiles:"
            case s.PrefetchRow(place, ahead):
                return f"prefetch({self._place(place)}{'' if ahead is ZERO else ', of the next row'})"
            case s.PrefetchPanel(place) | s.PrefetchStep(place):
                return f"prefetch({self._place(place)}, of the next step)"
            case s.Remember(row):
                return f"remember({row.tensor})"
            case s.Borrow(row, place, spare):
                return f"{self.memory(row)}: at {self._place(place)}, or else {self.memory(spare)}"
            case s.Remark(text):
                return f"# {' '.join(text.split())}"
            case cuda.Launch(axes):
                notes = ", in packs" * statement.is_packed + ", teams interleaved" * statement.is_interleaved
                return f"launch over ({_listed(axes)}){notes}:"
            case cuda.Barrier():
                return "barrier"
            case cuda.Alone():
                return "in one thread:"
            case cuda.Join(carry):
                return f"join({self._carry(carry)})"
            case cuda.TeamScan(carry, how, term):
                return f"{self._carry(carry)}.{how}_in_order({self.text(term).code})"
            case cuda.Contract(carry, rows, columns, depth):
                note = ", zeros stay zero" if any(statement.zeros) else ""
                shape = f"({_listed(rows)}) by ({_listed(columns)})"
                return f"{self._carry(carry)} = product over ({_listed(depth)}), in tiles of {shape}{note}:"
            case cuda.Part():
                return f"at {', '.join(map(index_name, statement.axes))}:"
            case cuda.Give(value):
                return f"give {self.text(value).code}"
            case _:
                assert_never(statement)

    def _factors(self, terms: tuple[v.Value, ...]) -> list[str]:
        return self._codes(terms) if len(terms) == 1 else [self.text(term).at(ATOM) for term in terms]

    def _loop(self, loop: s.Loop) -> str:
        extent = self._version.space.extent(loop.axis)
        is_whole = loop.end is extent or isinstance(loop.end, cpu.Share)
        parts = [f"for {index_name(loop.axis)} in {axis_name(loop.axis) if is_whole else self.text(loop.end).code}"]
        if loop.begin is not ZERO and not isinstance(loop.begin, cpu.Share):
            parts.append(f"from {self.text(loop.begin).code}")
        if loop.is_spread:
            parts.append("spread over the team" + " in packs" * bool(loop.vectors))
        elif loop.vectors:
            parts.append("1 vector a step" if loop.vectors == 1 else f"{loop.vectors} vectors a step")
        if loop.is_peeled:
            parts.append("the last apart")
        if loop.carries:
            parts.append(f"carrying ({', '.join(map(self._carry, loop.carries))})")
        return f"{', '.join(parts)}:"

    def text(self, root: v.Value) -> Text:
        done: dict[v.Value, Text] = {}
        for value in walk([root], lambda value: () if value in self._texts else _shown_operands(value)):
            done[value] = self._texts.get(value) or self._text(value, [done[each] for each in _shown_operands(value)])
        return done[root]

    def _element(self, gather: v.Gather) -> str:
        slide = gather.slide
        parts = [] if slide and gather.offset is ZERO else [gather.offset]
        if slide:
            parts.append(call("add", call("multiply", *slide.run), slide.position) if slide.run else slide.position)
        return self._place(gather.place, *(f"@{self.text(part).at(ATOM)}" for part in parts))

    def _gather(self, gather: v.Gather) -> Text:
        slide, element = gather.slide, self._element(gather)
        fill = [f"fill={self.text(gather.fill).code}"] if gather.fill else []
        plan = [f"by={self.text(slide.plan).code}"] if slide and slide.plan else []
        return called("run" if slide and slide.run else "gather", element, *fill, *plan)

    def _text(self, value: v.Value, args: list[Text]) -> Text:
        match value:
            case Const(constant):
                return number(constant)
            case Scalar(formula) if formula.op == "size":
                return Text(axis_name(formula.value))
            case Scalar(formula):
                return Text(formula_text(formula), ATOM if formula.op in ("attribute", "item") else COMPARISON)
            case Index(axis):
                return Text(index_name(axis))
            case Pointwise(function):
                text = applied(function, args)
                return called("int32", text) if value.kind == "int32" else text
            case Convert(_, kind):
                return called(kind, *args)
            case Cast(_, dtype):
                return called("cast", *args, dtype)
            case Choice():
                return chosen(args[0].code, args[1], args[2])
            case v.Present(tensor):
                return Text(f"has_{tensor}")
            case v.Broadcast(fact, tensor):
                return Text(f"{tensor}_{fact}".lstrip("_"))
            case v.Locate(tensor):
                return called("locate", tensor, *args)
            case v.Named(_, constant):
                return number(constant)
            case v.Load(place):
                return Text(self._place(place))
            case cpu.Reread(place):
                return called("remembered", self._place(place))
            case cpu.FromTile(place):
                return called("tiled", self._place(place))
            case v.Gather():
                return self._gather(value)
            case v.Checked(_, needed, fault):
                name = f"checked_{fault}" + "_32" * (value.kind == "int32")
                return called(name, args[0], *([] if needed is TRUE else [f"when={args[1].code}"]))
            case cpu.Book(place):
                return called("in_registers", self._place(place, "..."))
            case cpu.Permutation():
                return called("permutation", *args)
            case cpu.Nibble(_, offset, has_more_bits):
                return called("low_nibble" if has_more_bits else "nibble", *args, number(offset))
            case v.ListItem(attribute):
                return Text(f"{attribute}[{args[0].code}]")
            case v.Pick():
                return called("pick", *args)
            case v.Fused(form):
                return called(form, *args)
            case v.Carried(carry, moment, home):
                text = Text(self._place(home) if home else self._carry(carry))
                return called("previous", text) if moment == "before" else text
            case v.Reduction(how, over, terms):
                return called(how, " * ".join(self._factors(terms)), *map(axis_name, over))
            case Scan(axis) if value.combine != "add":
                return called(f"cum{value.combine[:3]}", args[1], axis_name(axis))
            case Scan(axis):
                return called("scan", args[0], args[1], axis_name(axis), f"initial={args[2].code}")
            case v.Last():
                return called("last", *args)
            case v.Table(_, over):
                return called("table", *args, *map(axis_name, over))
            case v.Lookup() | v.Element():
                return called("lookup", *args[:-1], f"fill={args[-1].code}" if value.fill else args[-1])
            case v.Limit(name) | v.State(name):
                return Text(name)
            case v.View(matrix):
                return Text(self._from(matrix))
            case v.Patches():
                return called("patches", *args)
            case v.Product(over, depth):
                return called("product", *args, *map(axis_name, (*over, *depth)))
            case v.Fold(axis, states, starts, steps, limit):
                triples = zip(states, self._codes(starts), self._codes(steps), strict=True)
                carried = [f"{state.name}=({start}, {step})" for state, start, step in triples]
                carried += [f"{limit[0].name}={self.text(limit[1]).code}"] if limit else []
                return called(
                    "fold", axis_name(axis), *carried, *(f"record={code}" for code in self._codes(value.records))
                )
            case v.Recorded(_, position):
                return Text(f"{args[0].code}.records[{position}]")
            case v.Scattered(how, _, over, _, consumed):
                positions = (f"{axis_name(axis)}={arg.code}" for axis, arg in zip(over, args[1:], strict=True))
                return called(f"scatter_{how}", args[0], *map(axis_name, consumed), *positions)
            case v.Sorted():
                return called("argsort", args[0], f"first={args[1].code}")
            case v.Outcome(fold, position):
                return Text(f"{args[0].code}.{fold.states[position].name}")
            case v.Entry(table):
                return Text(f"{args[0].at(ATOM)}[{', '.join(map(index_name, table.over))}]")
            case cpu.Share(_, side):
                return Text(side)
            case cpu.IsApart(row):
                return called("is_apart", self.memory(row))
            case _:
                assert_never(value)


def _listed(axes: Iterable[str]) -> str:
    return ", ".join(map(axis_name, axes))


def _shown_operands(value: v.Value) -> tuple[v.Value, ...]:
    return () if v.place_of(value) or isinstance(value, v.Reduction | v.View) else value.args
