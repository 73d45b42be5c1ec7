"""Evaluates a program one element at a time, straight from the rules of the language."""

import itertools
import math
import random
import sys
from dataclasses import dataclass

import numpy as np

from fuzz import arithmetic
from fuzz.programs import BATCH, REDUCTIONS, kind_of, reachable

_SAMPLES, _MOST_SAMPLING_STEPS = 200, 25_000


class RunTimeError(Exception):
    pass


class _OutOfSteps(Exception):
    pass


@dataclass
class Expectation:
    outputs: list
    """For each output, elements by their flat position. None for an output that is not wanted."""
    must_fail: bool
    may_fail: bool
    """Some element of a needed value is faulty, or might be, though no output reads that element."""


def interpret(program, case):
    # A step of a loop asks for the one before it.
    sys.setrecursionlimit(10**6)
    with np.errstate(all="ignore"):
        return _Interpreter(program, case).run()


class _Interpreter:
    def __init__(self, program, case):
        self.program, self.case = program, case
        values = reachable(program.results)
        # A loop's name is an axis of the values within it.
        loops = [value.data[0] for value in values if value.op in ("final", "history")]
        self.sizes = {**case.sizes, **{loop.name: case.sizes[loop.axis] for loop in loops}}
        self.floats = arithmetic.Floats(program.float_type)
        self.names = {"pi": math.pi, "inf": math.inf, "nan": math.nan, **case.sizes, **case.attributes}
        if "alpha" in self.names:
            self.names["alpha"] = float(np.float32(self.names["alpha"]))
        self.axes = {value: sorted([*value.axes, *(loop.name for loop in value.loops)]) for value in values}
        self.tests = {value: eval(value.data, self.names) for value in self.axes if value.op == "choice"}
        self.arrays = {
            tensor.name: self.by_axes(tensor, array) for tensor, array in zip(program.inputs, case.inputs, strict=True)
        }
        self.known, self.may_fail, self.steps_left = {}, case.is_huge, math.inf

    def by_axes(self, tensor, array):
        shape = [self.sizes[axis] for axis in tensor.axes]
        if array is None:
            return tensor.axes, np.full(shape, tensor.default)
        if BATCH in tensor.axes:
            full, before = self.case.shape(tensor), tensor.stored[: tensor.stored.index((BATCH,))]
            start = sum(len(self.case.groups.get(item[0], [0])) if item else 1 for item in before)
            array = np.broadcast_to(np.expand_dims(array, tuple(range(start, start + len(full) - array.ndim))), full)
        return tensor.axes, array.reshape(shape)

    def points(self, axes):
        for indices in itertools.product(*(range(self.sizes[axis]) for axis in axes)):
            yield dict(zip(axes, indices, strict=True))

    def run(self):
        results = list(zip(self.program.outputs, self.program.results, self.case.wanted, strict=True))
        try:
            outputs = [self.output(tensor, value) if wanted else None for tensor, value, wanted in results]
        except RunTimeError:
            return Expectation([], True, True)
        needed = [value for (_, value, _), elements in zip(results, outputs, strict=True) if elements]
        try:
            for value in [] if self.case.is_huge else reachable(needed, self.chosen):
                for point in self.points(self.axes[value]):
                    self.at(value, point)
                if value.op.startswith("scatter"):
                    self.check_positions(value)
        except RunTimeError:
            self.may_fail = True
        return Expectation(outputs, False, self.may_fail)

    def chosen(self, value):
        return [value.args[0 if self.tests[value] else 1]] if value.op == "choice" else value.args

    def output(self, tensor, value):
        shape = [self.sizes[axis] for axis in tensor.axes]
        if not self.case.is_huge or not math.prod(shape):
            return {flat: self.stored(tensor, value, point) for flat, point in enumerate(self.points(tensor.axes))}
        rng, elements, self.steps_left = random.Random(self.program.seed), {}, _MOST_SAMPLING_STEPS
        try:
            for flat in [0, math.prod(shape) - 1, *(rng.randrange(math.prod(shape)) for _ in range(_SAMPLES))]:
                point = dict(zip(tensor.axes, map(int, np.unravel_index(flat, shape)), strict=True))
                elements[flat] = self.stored(tensor, value, point)
        except _OutOfSteps:
            pass
        return elements

    def stored(self, tensor, value, point):
        kind = kind_of(tensor.dtype)
        element = self.at(value, point, kind)
        if element is None or kind == "bool":
            return element
        if kind == "float":
            return arithmetic.rounded(element, tensor.dtype)
        return arithmetic.wrapped(element, np.iinfo(tensor.dtype).bits, not tensor.dtype.startswith("u"))

    def at(self, value, point, kind=None):
        """The element of a value at a point, widened to `kind`."""
        key = (value, *[point[axis] for axis in self.axes[value]])
        if key not in self.known:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise _OutOfSteps
            self.known[key] = self.evaluate(value, point)
        element = self.known[key]
        if element is None or kind in (None, value.kind):
            return element
        return self.floats.exactly(int(element)) if kind == "float" else int(element)

    def evaluate(self, value, point):
        args, kind = value.args, value.kind
        match value.op:
            case "input":
                axes, array = self.arrays[value.data]
                element = array[tuple(point[axis] for axis in axes)]
                return (float(element), 0.0) if kind == "float" else element.item()
            case "scalar":
                number = eval(value.data, self.names)
                return self.floats.exactly(number) if kind == "float" else number
            case "index":
                return point[value.data]
            case "choice":
                return self.at(self.chosen(value)[0], point, kind)
            case "where":
                test, then, otherwise = self.at(args[0], point), *(self.at(arg, point, kind) for arg in args[1:])
                return None if test is None else then if test else otherwise
            case "cast":
                return self.cast(args[0], value.data, point)
            case "part":
                return self.at(args[0], {**point, value.data[0]: value.data[1]})
            case "stack":
                return self.at(args[point[str(len(args))]], point, kind)
            case "take":
                return self.take(value, point)
            case "scan" | "cumsum":
                return self.scan(value, point)
            case "library":
                return self.at(args[0], point)
            case "step":
                return point[value.data[0].name]
            case "at step":
                return self.at(args[0], {**point, args[1].data[0].axis: self.at(args[1], point)})
            case "item":
                if (step := self.at(args[0], point)) >= len(self.names[value.data]):
                    raise RunTimeError
                return (
                    self.floats.exactly(self.names[value.data][step])
                    if kind == "float"
                    else self.names[value.data][step]
                )
            case "previous":
                return self.carried(value, point, point[value.data[0].name])
            case "final":
                return self.carried(value, point, self.sizes[value.data[0].name])
            case "history":
                loop, position = value.data
                return self.at(loop.records[position], {**point, loop.name: point[loop.axis]})
            case "cummax" | "cummin":
                terms = [self.at(args[0], {**point, value.data: at}, kind) for at in range(point[value.data] + 1)]
                return self.merged(value.op[3:], kind, terms)
            case "argsort" | "sort":
                place = (order := self.order(value, point)) and order[point[value.data]]
                return (
                    place if place is None or value.op == "argsort" else self.at(args[0], {**point, value.data: place})
                )
            case "scatter_sum" | "scatter_max" | "scatter_min":
                return self.scatter(value, point)
            case reduction if reduction in REDUCTIONS:
                return self.reduce(value, point)
        if value.op not in ("&", "|", "^", "~"):
            kind = "float" if "float" in (kind, *(arg.kind for arg in args)) or value.op == "isnan" else "int"
        return self.call(value.op, kind, [self.at(arg, point, kind) for arg in args])

    def call(self, op, kind, args):
        if kind == "int" and op in ("//", "%", "**"):
            self.may_fail |= args[1] is None
            if args[1] is not None and (args[1] < 0 if op == "**" else args[1] == 0):
                raise RunTimeError
        if op in ("<<", ">>"):
            self.may_fail |= args[1] is None
            if args[1] is not None and not 0 <= args[1] < 64:
                raise RunTimeError
        if None in args:
            return None
        match op:
            case "&" | "|" | "^" | "~" if kind == "bool":
                return {"&": all(args), "|": any(args), "^": args[0] != args[-1], "~": not args[0]}[op]
            case "isnan":
                return math.isnan(args[0][0])
            case "clip":
                return self.call("minimum", kind, [self.call("maximum", kind, args[:2]), args[2]])
            case test if test in arithmetic.COMPARISONS:
                return arithmetic.compare(op, *args) if kind == "float" else arithmetic.COMPARISONS[op](*args)
        return self.floats.call(op, args) if kind == "float" else arithmetic.integer_call(op, args)

    def cast(self, source, dtype, point):
        element = self.at(source, point, "float" if kind_of(dtype) == "float" else None)
        if element is None or kind_of(dtype) == "float":
            return element and arithmetic.rounded(element, dtype)
        if dtype == "bool":
            return arithmetic.compare("!=", element, (0.0, 0.0)) if source.kind == "float" else element != 0
        ends = arithmetic.ends(element) if source.kind == "float" else [element]
        return arithmetic.agreed(arithmetic.saturated(end, dtype) for end in ends)

    def take(self, value, point):
        source, fill = value.args[0], value.args[1 + len(value.data) :]
        indices = {axis: self.at(index, point, "int") for axis, index in zip(value.data, value.args[1:], strict=False)}
        if None in indices.values():
            self.may_fail |= not fill
            return None
        if all(0 <= index < self.sizes[axis] for axis, index in indices.items()):
            return self.at(source, {**point, **indices}, value.kind)
        if not fill:
            raise RunTimeError
        return self.at(fill[0], point, value.kind)

    def scan(self, value, point):
        axis, kind = value.data, value.kind
        keys = [point[each] for each in self.axes[value]]
        place, step = self.axes[value].index(axis), point[axis]

        def key(step):
            return (value, *keys[:place], step, *keys[place + 1 :])

        # A loop from the last known state, since recursion would be as deep as the axis is long.
        while step and key(step - 1) not in self.known:
            step -= 1
        zero = (0.0, 0.0) if kind == "float" else 0
        state = self.known[key(step - 1)] if step else self.at(value.args[2], point, kind) if value.args[2:] else zero
        for each in range(step, point[axis] + 1):
            *factor, term = (self.at(arg, {**point, axis: each}, kind) for arg in value.args[:2])
            state = self.call("*", kind, [*factor, state]) if factor else state
            state = self.known[key(each)] = self.call("+", kind, [state, term])
        return state

    def carried(self, value, point, step):
        """What a loop carries into a step."""
        loop, position = value.data
        if not step:
            return self.at(loop.starts[position], point, value.kind)
        return self.at(loop.nexts[position], {**point, loop.name: step - 1}, value.kind)

    def merged(self, how, kind, terms):
        if None in terms:
            return None
        if kind == "float":
            return self.floats.sum(terms) if how == "sum" else self.floats.extreme(how, terms)
        return arithmetic.wrapped({"sum": sum, "max": max, "min": min}[how](terms))

    def order(self, value, point):
        """Of one row. None if rounding could change it."""
        [source], axis = value.args, value.data
        key = ("order", value, *[point[each] for each in self.axes[value] if each != axis])
        if key not in self.known:
            keys = [self.at(source, {**point, axis: at}) for at in range(self.sizes[axis])]
            self.known[key] = None if None in keys else arithmetic.stable_order(keys, source.kind)
        return self.known[key]

    def place_of(self, value, point):
        """Where a scatter sends an element. It holds None if that is undecided."""
        _, along, drops = value.data
        place = [self.at(position, point, "int") for position in value.args[1 : 1 + len(along)]]
        self.may_fail |= None in place and not drops
        if not drops and any(
            at is not None and not 0 <= at < self.sizes[axis] for at, axis in zip(place, along, strict=True)
        ):
            raise RunTimeError
        return place

    def check_positions(self, value):
        axes = {axis for position in value.args[1 : 1 + len(value.data[1])] for axis in self.axes[position]}
        for point in self.points(sorted(axes)):
            self.place_of(value, point)

    def scatter(self, value, point):
        how, (over, along, _) = value.op[-3:], value.data
        terms, is_decided = [], True
        for inner in self.points(over):
            place = self.place_of(value, {**point, **inner})
            is_decided &= None not in place
            if place == [point[axis] for axis in along]:
                terms.append(self.at(value.args[0], {**point, **inner}, value.kind))
        if not is_decided:
            return None
        if terms or how == "sum":
            return self.merged(how, value.kind, terms)
        fill = value.args[1 + len(along) :]
        return self.at(fill[0], point, value.kind) if fill else (0.0, 0.0) if value.kind == "float" else 0

    def reduce(self, value, point):
        how, [source, *initial] = value.op, value.args
        kind = "float" if "float" in (value.kind, source.kind) else "int"
        terms = [self.at(source, {**point, **inner}, kind) for inner in self.points(value.data)]
        terms += [self.at(each, point, kind) for each in initial]
        if not terms and how.endswith(("max", "min")):
            raise RunTimeError
        if None in terms:
            return None
        if kind == "int":
            if how.startswith("arg"):
                return terms.index({"argmax": max, "argmin": min}[how](terms))
            total = {"sum": sum, "prod": math.prod, "max": max, "min": min, "any": any, "all": all}[how](terms)
            return total if value.kind == "bool" else arithmetic.wrapped(total)
        match how:
            case "sum" | "prod":
                return self.floats.sum(terms) if how == "sum" else self.floats.product(terms)
            case "mean":
                return self.call("/", kind, [self.floats.sum(terms), self.floats.exactly(len(terms))])
        return self.floats.search(how, terms) if how.startswith("arg") else self.floats.extreme(how, terms)
