"""Draws programs with loops, scatters, sorts, bit operations and the library's functions."""

from fuzz.drawing import MOST_AXES, Drawer, meet, union
from fuzz.programs import BATCH, Loop, Value


class LanguageDrawer(Drawer):
    def __init__(self, seed):
        super().__init__(seed)
        self.program.has_functions = self.chance(0.5)
        self.open_loops, self.loops = [], 0

    def steps(self):
        more = {self.scatter: 8, self.order: 5, self.running: 2, self.bits: 2, self.library: 4}
        wants_loops = self.program.seed % 10 != 2 and len(self.open_loops) < 2 and self.loops < 3
        return {**super().steps(), **more, self.loop: (4 if self.loops else 60) * wants_loops}

    def begins_with_contraction(self):
        return self.chance(0.25)

    def integer(self, value):
        return self.call("cast", value, kind="int", data="int32") if value.kind == "float" else value

    def bits(self):
        op, (left, right) = self.rng.choice(["&", "|", "^", "~", "<<", ">>"]), map(self.integer, self.pair())
        if op in ("<<", ">>"):
            count = self.scalar(self.rng.choice([0, 1, 5, 31, 32, 63]))
            return self.call(op, left, self.rng.choice([count, right, self.call("&", right, self.scalar(63))]))
        args = [left] if op == "~" else [left, right]
        return self.call(op, *args, kind=meet(args))

    def along(self, op, value, kind):
        axes = sorted(value.axes - {BATCH})
        return Value(op, (value,), kind, value.axes, self.rng.choice(axes)) if axes else None

    def running(self):
        value = self.main()
        return self.along(self.rng.choice(["cummax", "cummin"]), value, meet([value], "int"))

    def order(self):
        op, value = self.rng.choice(["argsort", "sort"]), self.main()
        result = self.along(op, value, "int" if op == "argsort" else value.kind)
        others = [axis for axis in self.known if axis != BATCH and axis not in value.axes]
        if not result or result.data.isdigit() or self.chance(0.4):
            return result
        first = self.index(self.rng.choice(others)) if others else self.scalar(self.rng.choice([0, 2]))
        args = [result, first, *[self.leaf()] * self.chance(0.7)]
        kept = result.axes - {result.data} | union(args[1:])
        return Value("take", tuple(args), meet([result, *args[2:]]), kept, (result.data,))

    def scatter(self):
        how, value = self.rng.choice(["sum", "sum", "max", "min"]), self.main()
        if not (along := self.some(self.named(self.known), 1, self.rng.choice([1, 1, 2]))):
            return None
        positions, drops = [self.position(axis) for axis in along], self.chance(0.6)
        if not drops and self.chance(0.85):
            positions = [self.call("%", each, self.scalar(axis)) for each, axis in zip(positions, along, strict=True)]
        sent = union([value, *positions])
        over = sorted({*self.some(sent, 0 if self.chance(0.1) else 1, 2), *sent.intersection(along)})
        fill = [self.other()] * (how != "sum" and self.chance(0.5))
        axes = sent.difference(over).union(along) | union(fill)
        if len(sent) > MOST_AXES:
            return None
        return Value(
            f"scatter_{how}", (value, *positions, *fill), meet([value, *fill], "int"), axes, (over, along, drops)
        )

    def library(self):
        """Each with its meaning, in the plainer operations that the interpreter knows."""
        x, call, number = self.main(), self.call, lambda text: self.scalar(text, "float")
        axes = self.some(x.axes, 1, 2)

        def over(how, value, *initial):
            return Value(how, (value, *initial), "float", value.axes.difference(axes), tuple(axes))

        def real(op, *args):
            return call(op, *args, kind="float")

        size = call("abs", x)
        meanings = {
            "relu({})": call("maximum", x, self.scalar(0)),
            "silu({})": real("*", x, real("sigmoid", x)),
            "gelu({})": real(
                "*", real("*", number(0.5), x), real("+", number(1.0), real("erf", real("*", x, number(0.5**0.5))))
            ),
            "isinf({})": call("==", size, number("inf"), kind="bool"),
            "isfinite({})": call("<", size, number("inf"), kind="bool"),
            "stop_gradient({})": x,
        }
        if axes:
            listed, peak = ", ".join(axes), over("max", x, number("-inf"))
            powers, centred = real("exp", real("-", x, peak)), real("-", x, over("mean", x))
            shift = real("where", call("<", call("abs", peak), number("inf"), kind="bool"), peak, number(0.0))
            meanings |= {
                f"softmax({{}}, {listed})": real("/", powers, over("sum", powers)),
                f"log_softmax({{}}, {listed})": real("-", real("-", x, peak), real("log", over("sum", powers))),
                f"logsumexp({{}}, {listed})": real(
                    "+", real("log", over("sum", real("exp", real("-", x, shift)))), shift
                ),
                f"var({{}}, {listed})": over("mean", real("*", centred, centred)),
                f"min({{}}, {listed}, initial=1.5)": over("min", x, number(1.5)),
            }
            if axes[0] != BATCH:
                meanings[f"cumprod({{}}, {axes[0]})"] = call("scan", x, self.scalar(0), self.scalar(1), data=axes[0])
        text = self.rng.choice(list(meanings))
        return Value("library", (meanings[text], x), meanings[text].kind, meanings[text].axes, text)

    def loop(self):
        source = self.main()
        if not (axes := self.named(source.axes if self.chance(0.8) else self.known)):
            return None
        loop, outside = Loop(self.rng.choice(axes), f"t{self.loops}", tuple(self.open_loops)), list(self.pool)
        self.loops += 1
        self.open_loops.append(loop)
        step = Value("step", (), "int", frozenset(), (loop, 0))
        sources = [value for value in dict.fromkeys([self.rng.choice(self.pool), source]) if loop.axis in value.axes]
        reads = [Value("at step", (value, step), value.kind, value.axes - {loop.axis}) for value in sources]
        if self.chance(0.15):
            name, kind = self.rng.choice([("weights", "float")] * 3 + [("pads", "int")])
            reads.insert(0, Value("item", (step,), kind, frozenset(), self.attribute(name)))
        anchors = [
            self.rng.choice([*reads[-1:] * 3, *self.pool]) for _ in range(self.rng.choice([0, 1, 1, 1, 2, 2, 3]))
        ]
        carried = [Value("previous", (), each.kind, each.axes, (loop, at)) for at, each in enumerate(anchors)]
        loop.starts = [self.start_for(anchor, outside) for anchor in anchors]
        self.pool = [*self.rng.sample(outside, min(2, len(outside))), step, *reads, *carried]
        self.pool.append(self.call(self.rng.choice("+*-"), self.pool[-1], (reads or [step])[-1]))
        self.draw_steps(self.rng.randint(1, 4))
        loop.nexts = [self.next_for(*each) for each in zip(carried, anchors, loop.starts, strict=True)]
        kept = [
            self.rng.choice([*loop.nexts, self.main()]) for _ in range(self.rng.choice([0, 1, 1, 2]) or not carried)
        ]
        loop.records = [self.without(value, {loop.axis}) for value in kept]
        self.open_loops.pop()
        self.pool, args = outside, (*loop.starts, *loop.nexts, *loop.records)
        results = [Value("final", args, each.kind, each.axes, (loop, at)) for at, each in enumerate(carried)]
        results += [
            Value("history", args, each.kind, each.axes | {loop.axis}, (loop, at))
            for at, each in enumerate(loop.records)
        ]
        self.pool += [value for value in results if len(value.axes) <= MOST_AXES]
        return None

    def start_for(self, anchor, outside):
        """Often one that has fewer axes, or a narrower type, than the steps will give."""
        fitting = [each for each in outside if each.axes <= anchor.axes and meet([each, anchor]) == anchor.kind]
        return self.rng.choice(
            [*fitting, self.scalar(False if anchor.kind == "bool" else 1, "bool" if anchor.kind == "bool" else "int")]
        )

    def next_for(self, previous, anchor, start):
        """It has the anchor's axes and type whatever `previous` has, so those are the least that the loop allows."""
        value = self.main()
        value = self.without(value, value.axes - previous.axes)
        if previous.kind == "bool":
            value = value if value.kind == "bool" else self.call(">", value, self.scalar(0), kind="bool")
        elif previous.kind == "int":
            value = self.integer(value)
        elif self.chance(0.5):
            # Otherwise most values would soon overflow.
            value = self.call("clip", value, self.scalar(-4), self.scalar(4))
        if start.axes == previous.axes and start.kind == previous.kind and self.chance(0.5):
            return value
        return self.call("^" if previous.kind == "bool" else "+", value, anchor, kind=previous.kind)

    def without(self, value, axes):
        if not (extra := sorted(value.axes & axes)):
            return value
        return Value("sum", (value,), meet([value], "int"), value.axes.difference(extra), tuple(extra))
