"""Draws a valid program from a seed."""

import random

from fuzz.programs import BATCH, Program, Tensor, Value, kind_of, reachable

FLOATS = ["float32"] * 7 + ["float64", "float16", "bfloat16"]
INTEGERS = ["int64", "int64", "int32", "int32", "int8", "int16", "uint8", "uint16", "uint32"]
FLOAT_FUNCTIONS = "sqrt rsqrt exp expm1 log log1p sin cos tanh erf sigmoid softplus".split()
FLOAT_FUNCTIONS += "tan log2 log10 exp2 asin acos atan sinh cosh asinh acosh atanh erfc".split()
DIM_FORMULAS = ["{0}", "{0} + 1", "{0} // 2", "({0} + 2) % 5", "maximum({0} - 2, 0)", "minimum({0}, 3)", "3"]
TESTS = {
    "flag": ["flag", "not flag"],
    "mode": ['mode == "a"', 'mode != "b"'],
    "count": ["count > 1", "count == 0 or count == 2"],
    "pads": ["pads[0] < pads[1]"],
}
MOST_AXES = 4


def meet(values, at_least="bool"):
    return max([at_least, *(value.kind for value in values)], key=["bool", "int", "float"].index)


def union(values):
    return frozenset().union(*(value.axes for value in values))


def reduced(how, value, *axes):
    kind = "int" if how.startswith("arg") else "float" if how == "mean" else meet([value], "int")
    return Value(how, (value,), kind, value.axes.difference(axes), axes)


def taken(source, positions, fill):
    args = (source, *positions.values(), *fill)
    return Value(
        "take", args, meet([source, *fill]), source.axes.difference(positions) | union(args[1:]), tuple(positions)
    )


class Drawer:
    def __init__(self, seed):
        self.rng, self.program = random.Random(seed), Program(seed)
        self.known, self.pool = [], []
        self.dtypes = self.rng.choice([FLOATS, FLOATS * 2 + INTEGERS + ["bool"] * 3, INTEGERS + FLOATS + ["bool"]])
        if self.chance(0.12):
            self.dtypes = [*INTEGERS, "bool"]

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, items, least, most):
        items = sorted(items)
        return self.rng.sample(items, min(len(items), self.rng.randint(least, most)))

    def draw(self):
        self.draw_inputs()
        if self.begins_with_contraction():
            self.pool.append(self.contraction())
        self.draw_steps(self.rng.randint(2, 6) * (3 if self.program.seed % 10 == 9 else 1))
        self.draw_outputs()
        if self.chance(0.5):
            self.program.variable = self.program.inputs[0].dtype
        return self.program

    def begins_with_contraction(self):
        return self.program.seed % 10 == 3

    def steps(self):
        return {
            self.arithmetic: 9,
            self.function: 3,
            self.division: 1.5,
            self.condition: 1,
            self.selection: 2,
            self.cast: 1.5,
            self.choice: 1.5,
            self.reduction: 6,
            self.normalisation: 2,
            self.stack: 1.2,
            self.part: 2,
            self.take: 4,
            self.scan: 3,
        }

    def draw_steps(self, count):
        wanted = len(self.pool) + count
        while len(self.pool) < wanted:
            steps = self.steps()
            value = self.rng.choices(list(steps), list(steps.values()))[0]()
            if value and len(value.axes) <= MOST_AXES:
                self.pool.append(value)

    def lay_out(self, axes):
        """Mostly in the order that other tensors have. A product has at most one factor that is not yet known."""
        order = [*self.known, *axes]
        axes = self.rng.sample(axes, len(axes)) if self.chance(0.35) else sorted(axes, key=order.index)
        stored = []
        for axis in axes:
            factors = [*(stored[-1] if stored else ()), axis]
            loose = [each for each in factors if not each.isdigit() and each != "K"]
            is_solvable = len(loose) <= 1 or set(loose) <= set(self.known)
            if len(factors) > 1 and is_solvable and not {BATCH, *self.program.groups} & {*factors} and self.chance(0.2):
                stored[-1] = tuple(factors)
            else:
                stored.append((axis,))
        if self.chance(0.1):
            stored.insert(self.rng.randint(0, len(stored)), ())
        return stored

    def draw_inputs(self):
        rng, program = self.rng, self.program
        plain = self.some("ABCD", 1, 3) + self.some("2345", 0, 1) + ["K"] * self.chance(0.15)
        style = rng.choice(["plain"] * 4 + ["batch"] * 3 + ["group", "marked", "split"])
        if style in ("marked", "split"):
            program.groups = ["P", "Q"]
            program.attributes.add("axis")
            stored = [("P",), *([(plain[0],)] if style == "marked" else []), ("Q",)]
            self.add_input(stored, marked=1)
        else:
            program.groups = ["G"] * (style == "group")
            lead = program.groups + [BATCH] * (style == "batch")
            self.add_input(self.lay_out(lead + self.some(plain, 0 if lead else 1, 2 if lead else 3)))
        if (sizes := [axis for axis in self.known if axis in "ABCD"]) and self.chance(0.3):
            program.dims["M"] = rng.choice(DIM_FORMULAS).format(rng.choice(sizes))
            self.known.append("M")
        for _ in range(rng.randint(0, 3)):
            omittable = self.chance(0.2)
            axes = self.some({*self.known, *([] if omittable else plain)} - {BATCH}, 0, 3)
            if (BATCH in self.known and self.chance(0.7)) or (not omittable and self.chance(0.04)):
                axes = [BATCH, *axes[:2]]
            self.add_input(self.lay_out(axes), omittable)

    def add_input(self, stored, omittable=False, marked=None):
        dtype = self.rng.choice(self.dtypes)
        default = self.rng.choice({"float": [0, 1, 1.5], "int": [0, 1, 3], "bool": [True, False]}[kind_of(dtype)])
        tensor = Tensor(f"x{len(self.program.inputs)}", dtype, stored, omittable, default, marked)
        self.program.inputs.append(tensor)
        self.program.attributes.update({"K"}.intersection(tensor.axes))
        self.known += [axis for axis in tensor.axes if axis not in self.known]
        self.pool.append(Value("input", (), kind_of(dtype), frozenset(tensor.axes), tensor.name))

    def draw_outputs(self):
        program = self.program
        program.results = [self.pool[-1]]
        for _ in range(self.rng.choice([0, 0, 1, 1, 2])):
            used = reachable(program.results)
            unused = [value for value in self.pool if value not in used and value.args]
            program.results.append(unused[-1] if unused else self.rng.choice(self.pool))
        for position, value in enumerate(program.results):
            axes = value.axes.union(self.some(self.known, 1, 1) if self.chance(0.15) else ())
            own = {"float": FLOATS, "int": INTEGERS + ["int64"] * 9 + FLOATS[-4:], "bool": ["bool"] * 3 + ["int8"]}
            dtype = self.rng.choice(own[value.kind] + ["float32"])
            omittable = position > 0 and self.chance(0.4)
            program.outputs.append(Tensor(f"y{position}", dtype, self.lay_out(sorted(axes)), omittable))

    def attribute(self, name):
        self.program.attributes.add(name.partition("[")[0])
        return name

    def scalar(self, text, kind="int"):
        return Value("scalar", (), kind, frozenset(), str(text))

    def named(self, axes):
        return [axis for axis in sorted(axes) if axis != BATCH and not axis.isdigit()]

    def index(self, axis):
        return Value("index", (), "int", frozenset([axis]), axis)

    def leaf(self):
        rng, roll = self.rng, self.rng.random()
        if roll < 0.25 and (axes := [axis for axis in self.known if axis != BATCH]):
            return self.index(rng.choice(axes))
        if roll < 0.35 and (sizes := self.named(self.known)):
            return self.scalar(rng.choice(sizes))
        if roll < 0.55:
            name, kind = rng.choice([("alpha", "float"), ("count", "int"), ("pads[1]", "int"), ("flag", "bool")])
            return self.scalar(self.attribute(name), kind)
        if roll < 0.8 or "float32" not in self.dtypes:
            return self.scalar(rng.choice([0, 1, 1, 2, 2, 3, -1, -3, 7, 100, 2**31, 2**62]))
        return self.scalar(rng.choice([0.0, 0.5, 1.0, 2.0, -1.5, 0.1, 3.0, "pi", "inf", "-inf", "nan"]), "float")

    def main(self):
        """Mostly the newest value, so that little of the program is dead."""
        return self.pool[-1] if self.chance(0.7) else self.rng.choice(self.pool)

    def other(self):
        if self.chance(0.25):
            return self.leaf()
        used = reachable(self.pool[-1:])
        unused = [value for value in self.pool if value not in used]
        return self.rng.choice(unused if unused and self.chance(0.7) else self.pool)

    def pair(self):
        return self.rng.sample([self.main(), self.other()], 2)

    def call(self, op, *args, kind=None, data=None):
        return Value(op, args, kind or meet(args, "int"), union(args), data)

    def as_bool(self, value):
        if value.kind == "bool":
            return value
        if self.chance(0.15):
            return self.call("isnan", value, kind="bool")
        return self.call(self.rng.choice(["==", "!=", "<", "<=", ">", ">="]), value, self.other(), kind="bool")

    def arithmetic(self):
        op = self.rng.choice(["+", "+", "-", "-", "*", "*", "*", "minimum", "maximum", "clip"])
        return self.call(op, *self.pair(), *([self.other()] if op == "clip" else []))

    def function(self):
        value = self.main()
        if self.chance(0.4):
            return self.call(self.rng.choice(["negate", "abs", "sign", "floor", "ceil", "round"]), value)
        op = self.rng.choice([*FLOAT_FUNCTIONS, "atan2"])
        if op in ("sqrt", "rsqrt", "log", "log1p", "log2", "log10", "acosh") and self.chance(0.7):
            value = self.call("abs", value)
        return self.call(op, value, *([self.other()] if op == "atan2" else []), kind="float")

    def division(self):
        op, (left, right) = self.rng.choice(["/", "/", "//", "%", "**"]), self.pair()
        if self.chance(0.3):
            left, right = self.main(), self.scalar(self.rng.choice([2, 3, 4, 5]))
        elif op != "/" and right.kind != "float" and self.chance(0.6):
            right = self.call("+", self.call("abs", right), self.scalar(1))
        return self.call(op, left, right, kind="float" if op == "/" else None)

    def condition(self):
        op = self.rng.choice(["&", "|", "~"])
        return self.call(op, *map(self.as_bool, [self.main()] if op == "~" else self.pair()), kind="bool")

    def selection(self):
        branches = self.pair()
        return self.call("where", self.as_bool(self.other()), *branches, kind=meet(branches))

    def cast(self):
        dtype = self.rng.choice([*INTEGERS, *FLOATS[-4:], "float16", "bfloat16", "bool"])
        return self.call("cast", self.main(), kind=kind_of(dtype), data=dtype)

    def choice(self):
        branches, test = self.pair(), self.rng.choice(TESTS[self.attribute(self.rng.choice(list(TESTS)))])
        return self.call("choice", *branches, kind=meet(branches), data=test)

    def reduction(self, value=None):
        value = value or (self.call("*", *self.pair()) if self.chance(0.25) else self.main())
        how = self.rng.choice("sum sum sum sum mean mean max max min prod any all argmax argmin".split())
        value = self.as_bool(value) if how in ("any", "all") else value
        axes = self.some(value.axes, 1, 1 if how.startswith("arg") or self.chance(0.6) else 3)
        kinds = {"mean": "float", "any": "bool", "all": "bool", "argmax": "int", "argmin": "int"}
        kind = kinds.get(how, meet([value], "int"))
        return Value(how, (value,), kind, value.axes.difference(axes), tuple(axes)) if axes else None

    def contraction(self):
        """Rows against columns, which the scheduler tiles, and which other steps seldom come to by chance."""
        shared = self.some(set(self.known) - {BATCH}, 0, 1)
        for own in "RS":
            self.add_input(self.lay_out([*shared[: self.rng.randint(0, 1)], own, "E"]))
        terms = self.call(self.rng.choice("**-"), *self.pool[-2:])
        how = self.rng.choice(["sum", "sum", "max", "argmin"])
        return Value(how, (terms,), "int" if how == "argmin" else terms.kind, terms.axes - {"E"}, ("E",))

    def normalisation(self):
        """A value that meets its own reduction, which is what the scheduler fuses."""
        value = self.main()
        reduced = self.reduction(value)
        return reduced and self.call(self.rng.choice("-*+"), value, reduced)

    def stack(self):
        parts = [*self.pair(), *(self.other() for _ in range(self.rng.choice([0, 0, 1, 2, 3])))]
        axis = str(len(parts))
        return None if axis in union(parts) else Value("stack", tuple(parts), meet(parts), union(parts) | {axis})

    def part(self):
        if not (holders := [value for value in self.pool if any(map(str.isdigit, value.axes))]):
            return None
        value = holders[-1]
        [axis] = self.some(filter(str.isdigit, value.axes), 1, 1)
        parts = [Value("part", (value,), value.kind, value.axes - {axis}, (axis, at)) for at in range(int(axis))]
        return self.rng.choice(parts) if self.chance(0.5) else self.call("-", *self.rng.sample(parts, 2))

    def position(self, axis):
        """An index into an axis, in each of the forms that are scheduled differently."""
        rng, size = self.rng, self.scalar(axis)
        along = self.index(rng.choice([axis, *(each for each in self.known if each != BATCH)]))
        match rng.choice(["last", "slide", "slide", "window", "reverse", "stride", "data", "data", "data"]):
            case "last":
                return self.call("-", size, self.scalar(1))
            case "slide":
                return self.call(rng.choice("+-"), along, self.scalar(rng.choice([0, 1, 2, 9, 2**63 - 2])))
            case "window":
                return self.call("-", self.call("+", along, self.index(rng.choice(self.named(self.known)))), self.one())
            case "reverse":
                return self.call("-", self.call("-", size, self.scalar(1)), along)
            case "stride":
                return self.call(rng.choice(["*", "//"]), along, self.scalar(2))
        value = self.other()
        return self.call("cast", value, kind="int", data=rng.choice(INTEGERS)) if value.kind == "float" else value

    def one(self):
        return self.scalar(self.attribute("pads[1]") if self.chance(0.5) else 1)

    def take(self):
        source = self.main()
        if not (axes := self.some(self.named(source.axes), 1, self.rng.choice([1, 1, 2]))):
            return None
        indices, fill = [self.position(axis) for axis in axes], [self.other()] * self.chance(0.65)
        if not fill and self.chance(0.8):
            indices = [self.call("%", index, self.scalar(axis)) for index, axis in zip(indices, axes, strict=True)]
        kept = source.axes.difference(axes) | union(indices + fill)
        return Value("take", (source, *indices, *fill), meet([source, *fill]), kept, tuple(axes))

    def scan(self):
        args = [self.main()] if self.chance(0.35) else self.pair()
        if not (axes := sorted(union(args) - {BATCH})):
            return None
        axis = self.rng.choice(axes)
        if len(args) == 2 and axis not in (initial := self.other()).axes:
            args.append(initial)
        states = self.call("scan" if args[1:] else "cumsum", *args, data=axis)
        if axis.isdigit() or self.chance(0.8):
            return states
        fill = args[2] if args[2:] else self.scalar(0)
        last = self.call("-", self.scalar(axis), self.scalar(1))
        self.pool.append(states)
        return Value("take", (states, last, fill), states.kind, states.axes - {axis}, (axis,))
