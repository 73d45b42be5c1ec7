"""Writes a drawn program's math as `compute` text."""

import random
import re
import textwrap

from fuzz.programs import OPERATORS, REDUCTIONS, reachable

_NOT_PASSED = {"pi", "inf", "nan", "True", "False", "if", "else", "not", "or", "for", "in"}
_NAME = re.compile(r'(?<![\w."])(?!fill=|drop=|initial=)([A-Za-z]\w*|\.\.\.)(?![\w("])')
_ASSIGNED = re.compile(r"(?m)^ *(?:for )?([\w, ]+?)(?:\[\w+\])? (?:=|in) ")


def compute_lines(program):
    writer = _Writer(program)
    lines = writer.block(program.results, frozenset())
    stores = [
        f"{out.name} = {writer.names[value]}" for out, value in zip(program.outputs, program.results, strict=True)
    ]
    return "\n".join([*writer.definitions, *lines, *stores]).split("\n")


def _written(value):
    """A library function's first operand is what it means, which only the interpreter reads."""
    return value.args[1:] if value.op == "library" else value.args


class _Writer:
    def __init__(self, program):
        self.program, self.rng = program, random.Random(program.seed)
        self.names, self.definitions, self.done = {}, [], set()

    def block(self, roots, open_loops):
        """The lines for what changes with these loops, and with none within them."""
        lines = []
        for value in reachable(roots, _written):
            if value not in self.names and value.loops <= open_loops:
                lines += self.statement(value, open_loops)
        return lines

    def statement(self, value, open_loops):
        if value.op in ("step", "previous", "final", "history"):
            loop, position = value.data
            self.names[value] = loop.name + {"step": "", "history": f"_all{position}"}.get(value.op, f"_{position}")
            return self.loop(loop, open_loops) if value.args and loop not in self.done else []
        args = [self.names[arg] for arg in _written(value)]
        self.names[value] = name = f"v{len(self.names)}" if args else self.expression(value, args)
        if value.op == "part":
            axis, position = value.data
            targets = [name if at == position else f"{name}_{at}" for at in range(int(axis))]
            return self.maybe_called([f"{', '.join(targets)} = unstack({args[0]}, {axis})"], targets)
        return self.maybe_called([f"{name} = {self.expression(value, args)}"], [name]) if args else []

    def loop(self, loop, open_loops):
        self.done.add(loop)
        carried = [f"{loop.name}_{position}" for position in range(len(loop.starts))]
        recorded = [f"{loop.name}_all{position}" for position in range(len(loop.records))]
        body = self.block([*loop.nexts, *loop.records], open_loops | {loop})
        body += [
            f"{name}[{loop.name}] = {self.names[value]}" for name, value in zip(recorded, loop.records, strict=True)
        ]
        if carried:
            body.append(f"{', '.join(carried)} = {', '.join(map(self.names.get, loop.nexts))}")
        starts = [f"{name} = {self.names[value]}" for name, value in zip(carried, loop.starts, strict=True)]
        lines = [*starts, f"for {loop.name} in range({loop.axis}):", *(f"    {line}" for line in body)]
        return self.maybe_called(lines, carried + recorded)

    def maybe_called(self, lines, results):
        """The lines, or a call of a function of all that they read."""
        text = "\n".join(lines)
        if not self.program.has_functions or self.rng.random() < 0.6:
            return lines
        own = re.findall(r"\w+", " ".join(_ASSIGNED.findall(text)))
        read = [name for name in dict.fromkeys(_NAME.findall(text)) if name not in {*own, *_NOT_PASSED}]
        parameters = {name: f"p{position}" for position, name in enumerate(read)}
        body = _NAME.sub(lambda found: parameters.get(found[0], found[0]), text) + f"\nreturn {', '.join(results)}"
        function = f"call{len(self.definitions)}"
        self.definitions.append(f"def {function}({', '.join(parameters.values())}):\n{textwrap.indent(body, '    ')}")
        return [f"{', '.join(results)} = {function}({', '.join(read)})"]

    def expression(self, value, args):
        match value.op:
            case "input" | "scalar":
                return f"({value.data})" if value.data.startswith("-") else value.data
            case "index":
                args = [value.data]
            case "negate" | "~":
                return {"negate": "-", "~": "~"}[value.op] + args[0]
            case "choice":
                return f"{args[0]} if {value.data} else {args[1]}"
            case "cast":
                args = [*args, self.program.dtype_text(value.data)]
            case "take":
                args = [args[0], *_keywords(value.data, args[1:])]
            case "at step":
                return f"{args[0]}[{args[1]}]"
            case "item":
                return f"{value.data}[{args[0]}]"
            case "scan" | "cumsum":
                args = [*args[:2], value.data, *(f"initial={arg}" for arg in args[2:])]
            case "argsort" | "sort" | "cummax" | "cummin":
                args = [*args, value.data]
            case "scatter_sum" | "scatter_max" | "scatter_min":
                over, along, drops = value.data
                args = [args[0], *over, *_keywords(along, args[1:]), *["drop=True"] * drops]
            case "library":
                return value.data.format(*args)
            case operator if operator in OPERATORS:
                return f" {operator} ".join(args)
            case reduction if reduction in REDUCTIONS:
                args = [args[0], *value.data, *(f"initial={arg}" for arg in args[1:])]
        return f"{value.op}({', '.join(args)})"


def _keywords(axes, args):
    return [f"{key}={arg}" for key, arg in zip([*axes, "fill"], args, strict=False)]
