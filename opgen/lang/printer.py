"""Prints math as a `compute` text that reads back to the same graph."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Mapping

from opgen.lang import rules
from opgen.lang.labels import Labels
from opgen.lang.notation import ATOM, COMPARISON, Text, applied, called, chosen, number
from opgen.naming import Namer
from opgen.runtime.python.math.bodies import Bodies
from opgen.runtime.python.math.graph import assert_never, walk
from opgen.runtime.python.math.nodes import (
    Argsort,
    Cast,
    Choice,
    Const,
    Convert,
    Final,
    History,
    Index,
    Input,
    Item,
    Loop,
    Math,
    Part,
    Pointwise,
    Previous,
    Reduce,
    Scalar,
    Scan,
    Scatter,
    Stack,
    Step,
    Take,
    identity_of,
)
from opgen.runtime.python.math.primitives import PRIMITIVES
from opgen.runtime.python.model.formula_text import formula_text
from opgen.spec.dtypes import DTYPES
from opgen.spec.model import ELLIPSIS, Op, Tensor
from opgen.spec.names import RESERVED, code_name

_LONGEST_INLINED = 70


def compute_text(op: Op, outputs: Mapping[str, Math], labels: Labels) -> str:
    declared = [*(each.name for each in op.tensors), *(each.name for each in op.attributes), *op.sizes, *op.types]
    # Only a gradient reads the size of `...`, which `compute` can get by counting.
    batched = min((each for each in op.inputs if ELLIPSIS in each.axes), key=lambda each: len(each.axes), default=None)
    return str(Printer(declared, outputs, labels, _true_along_batch(batched) if batched else ""))


def _true_along_batch(tensor: Tensor) -> str:
    text, others = f"({code_name(tensor.name)} == 0) | True", [each for each in tensor.axes if each != ELLIPSIS]
    return called("all", text, *map(code_name, others)).code if others else text


class Printer:
    def __init__(self, declared: list[str], outputs: Mapping[str, Math], labels: Labels, batched: str = "") -> None:
        self._namer = Namer({*map(code_name, declared), *RESERVED}.__contains__)
        self._labels, self._nodes = labels, walk(outputs.values())
        self._outputs = {value: code_name(name) for name, value in reversed(list(outputs.items()))}
        self._texts: ChainMap[Math, Text] = ChainMap()
        self._bodies = Bodies()
        self._batched = batched
        self.lines: list[str] = []
        self.functions: list[str] = []
        users = (node for node in self._nodes if not isinstance(node, Convert))
        self._uses = Counter(_unconverted(arg) for node in users for arg in node.args)
        self._write(self._bodies.walk(outputs.values()))
        for name, value in outputs.items():
            if (code := self._operand(value, None).code) != code_name(name):
                self.lines.append(f"{code_name(name)} = {code}")

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in [*self.functions, *self.lines])

    def _write(self, ordered: list[Math]) -> None:
        for node in ordered:
            text = self._texts[node] = self._text(node)
            if node.args and not isinstance(node, Convert | Part | Loop | Final | History):
                is_named = node in self._labels.names or node in self._outputs
                if is_named or self._uses[node] > 1 or len(text.code) > _LONGEST_INLINED:
                    self._texts[node] = Text(self._name(node))
                    self.lines.append(f"{self._texts[node].code} = {text.code}")

    def _write_loop(self, loop: Loop) -> None:
        carried = [self._namer.fresh(self._labels.names.get(each, "carried")) for each in loop.previous]
        self.lines += [
            f"{name} = {self._operand(start, None).code}" for name, start in zip(carried, loop.starts, strict=True)
        ]
        step = self._namer.fresh(self._labels.names.get(loop.step, "step"))
        self.lines.append(f"for {step} in range({code_name(loop.axis)}):")
        first, outer = len(self.lines), self._texts
        self._texts = outer.new_child(
            {loop.step: Text(step), **dict(zip(loop.previous, map(Text, carried), strict=True))}
        )
        self._write(self._bodies.of(loop).inner)
        for position, record in enumerate(loop.records):
            name = outer[History(loop, position)] = Text(self._name(History(loop, position)))
            self.lines.append(f"{name.code}[{step}] = {self._operand(record, None).code}")
        if carried:
            self.lines.append(
                f"{', '.join(carried)} = {', '.join(self._operand(each, None).code for each in loop.nexts)}"
            )
        self.lines[first:] = [f"    {line}" for line in self.lines[first:]]
        self._texts = outer
        outer.update({Final(loop, position): Text(name) for position, name in enumerate(carried)})

    def _name(self, node: Math) -> str:
        return self._outputs.get(node) or self._namer.fresh(self._labels.names.get(node, ""))

    def _operand(self, operand: Math, user: Math | None) -> Text:
        """A conversion is left to its user's typing rule. Only rounding a bool makes one that nothing else asks for."""
        if isinstance(operand, Convert) and operand.kind == "int" and not (user and _widens_bools(user)):
            return called("floor", self._texts[operand])
        return self._texts[operand]

    def _text(self, node: Math) -> Text:
        args = [] if isinstance(node, Loop) else [self._operand(arg, node) for arg in node.args]
        match node:
            case Input(name):
                return Text(code_name(name))
            case Const(value):
                return number(value)
            case Scalar(formula) if formula.value == ELLIPSIS:
                return Text(f"sum({self._batched}, ...)")
            case Scalar(formula):
                return Text(formula_text(formula), ATOM if formula.op in ("size", "attribute", "item") else COMPARISON)
            case Index(axis):
                return called("index", code_name(axis))
            case Pointwise(function):
                return applied(function, args)
            case Convert():
                return args[0]
            case Cast(_, dtype):
                return called("cast", args[0], dtype if dtype in DTYPES else code_name(dtype))
            case Choice():
                return chosen(args[0].code, args[1], args[2])
            case Scan():
                return _scan(node, args)
            case Reduce(how, over):
                start = [f"initial={number(identity_of(how, node.kind).value).code}"] if node.may_be_empty else []
                return called(how, args[0], *map(code_name, over), *start)
            case Part():
                return self._texts.get(node) or self._unstack(node)
            case Stack():
                return called("stack", *args)
            case Take(_, (axis,), (Step() as step,), None) if step.axis == axis:
                return Text(f"{args[0].at(ATOM)}[{args[1].code}]")
            case Take(source, (axis,), (order,), None) if axis.isdigit() and order is rules.argsort(source, axis):
                return called("sort", args[0], axis)
            case Take(_, along):
                return self._by_position("take", args, (), along, [])
            case Scatter(how, over, along):
                return self._by_position(f"scatter_{how}", args, over, along, ["drop=True"] if node.drops else [])
            case Argsort(_, axis):
                return called("argsort", args[0], code_name(axis))
            case Item(attribute):
                return Text(f"{code_name(attribute)}[{args[0].code}]")
            case Loop():
                self._write_loop(node)
                return Text("")
            case Step() | Previous() | Final() | History():
                return self._texts[node]
            case _:
                assert_never(node)

    def _by_position(
        self, function: str, args: list[Text], over: tuple[str, ...], along: tuple[str, ...], options: list[str]
    ) -> Text:
        def written(values: list[str], axes: list[str]) -> str:
            keywords = zip([*axes[len(over) :], "fill"], values[1:], strict=False)
            positions = [f"{keyword}={value}" for keyword, value in keywords]
            return called(function, values[0], *axes[: len(over)], *positions, *options).code

        values, axes = [arg.code for arg in args], list(map(code_name, over + along))
        if not any(map(str.isdigit, along)):
            return Text(written(values, axes))
        # A fixed axis can be a keyword only as a function's parameter.
        name = self._namer.fresh(f"{function}_along")
        parameters = [f"x{at}" for at in range(len(values))], [f"A{at}" for at in range(len(axes))]
        heading = called(name, *parameters[0], *parameters[1]).code
        self.functions += [f"def {heading}:", f"    return {written(*parameters)}"]
        return called(name, *values, *axes)

    def _unstack(self, part: Part) -> Text:
        """Names all the parts that are used."""
        names = ["_"] * int(part.axis)
        for other in self._nodes:
            if isinstance(other, Part) and (other.value, other.axis) == (part.value, part.axis):
                names[other.position] = self._name(other)
                self._texts[other] = Text(names[other.position])
        self.lines.append(f"{', '.join(names)} = {called('unstack', self._operand(part.value, None), part.axis).code}")
        return self._texts[part]


def _widens_bools(user: Math) -> bool:
    if isinstance(user, Pointwise) and user.function != "where":
        return PRIMITIVES[user.function].rule != "bits" or any(not isinstance(each, Convert) for each in user.args)
    others = user.args[:1] + user.args[1 + len(user.along) :] if isinstance(user, Take) else user.args
    return isinstance(user, Reduce | Scan | Scatter | Argsort) or any(
        each.kind == "int" and not isinstance(each, Convert) for each in others
    )


def _unconverted(node: Math) -> Math:
    return _unconverted(node.value) if isinstance(node, Convert) else node


def _scan(scan: Scan[Math], args: list[Text]) -> Text:
    factor, term, initial = args
    if scan.combine != "add":
        return called(f"cum{scan.combine[:3]}", term, code_name(scan.axis))
    is_sum = scan.initial in (Const(0), Const(0.0)) and scan.factor in (Const(1), Const(1.0))
    # In `cumsum`, the constants are floats only if the term is one as written.
    if is_sum and scan.axis in scan.term.axes and not isinstance(scan.term, Convert):
        return called("cumsum", term, code_name(scan.axis))
    return called("scan", factor, term, code_name(scan.axis), f"initial={initial.code}")
