"""Gradients that run backwards along an axis: those of a scan and of a `for`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from opgen.gradient import choices
from opgen.gradient.choices import When
from opgen.gradient.rewriting import Rewriter
from opgen.gradient.shares import Context, Share
from opgen.gradient.terms import ZERO, call, only_where, size, times
from opgen.gradient.weights import is_costly, operands_of_product
from opgen.lang import rules
from opgen.runtime.python.math.graph import axes_of
from opgen.runtime.python.math.nodes import (
    Choice,
    Const,
    Final,
    History,
    Index,
    Item,
    Loop,
    Math,
    Part,
    Pointwise,
    Previous,
    Reduce,
    Scan,
    Step,
)
from opgen.spec.model import ELLIPSIS

if TYPE_CHECKING:
    from opgen.gradient.reverse import Sweep


def from_the_end(axis: str, position: Math) -> Math:
    return call("subtract", call("subtract", size(axis), 1), position)


def sliced(value: Math, axis: str, position: Math, fill: Math | None = None) -> Math:
    return rules.take(value, {axis: position}, fill) if axis in value.axes else value


def flipped(value: Math, axis: str) -> Math:
    return sliced(value, axis, from_the_end(axis, Index(axis)), ZERO)


def _before(states: Math, axis: str, initial: Math) -> Math:
    return sliced(states, axis, call("subtract", Index(axis), 1), initial)


def product_of_others(value: Math, axis: str) -> Math:
    if axis == ELLIPSIS:
        # Nothing can scan along it.
        is_zero = call("equal", value, ZERO)
        nonzero = call("where", is_zero, 1.0, value)
        is_only = call("equal", rules.reduce("sum", is_zero, [axis]), rules.convert(is_zero, "int"))
        return only_where(is_only, call("divide", rules.reduce("prod", nonzero, [axis]), nonzero))

    def of_earlier(factors: Math) -> Math:
        return _before(rules.scan(axis, factors, ZERO, Const(1.0)), axis, Const(1.0))

    return call("multiply", of_earlier(value), flipped(of_earlier(flipped(value, axis)), axis))


def of_scan(context: Context, scan: Scan[Math], gradient: Math, when: When) -> Iterator[Share]:
    axis = scan.axis

    def share(receiver: Math, axes: frozenset[str], given: Math, *factors: Math) -> Share:
        return Share(receiver, given, factors, axes - receiver.axes, when)

    if scan.combine != "add":
        # As in torch, the last of equal values gets it all.
        context.ties.append((scan.term, scan))
        is_best = call("either", call("equal", scan.term, scan), call("isnan", scan.term))
        best = rules.running("maximum", axis, call("where", is_best, Index(axis), 0))
        yield share(scan.term, scan.axes, rules.scatter("sum", gradient, [axis], {axis: best}, None, drops=True))
    elif scan.is_sum:
        yield share(scan.term, scan.axes, flipped(rules.scan(axis, Const(1), flipped(gradient, axis)), axis))
        yield share(scan.initial, scan.axes, gradient)
    else:
        # A loop and not a scan, so that a zero gradient stays zero whatever the factor is.
        steps = _as_long_as(context, axis) if axis.isdigit() else axis
        step = context.rewriter.new_step(steps)
        later = Previous(step.level, 0, "float", tuple(sorted(axes_of([gradient, scan.factor]) - {axis})))
        here = call("add", later, sliced(gradient, axis, from_the_end(axis, step)))
        earlier = times(here, sliced(scan.factor, axis, from_the_end(axis, step)))
        loop = context.rewriter.closed(Loop(step, (later,), (ZERO,), (earlier,), (here,)))
        of_states = sliced(History(loop, 0), steps, from_the_end(axis, Index(axis)), ZERO)
        yield share(scan.term, scan.axes, of_states)
        yield share(scan.factor, scan.axes, of_states, _before(scan, axis, scan.initial))
        yield share(scan.initial, scan.axes - {axis}, Final(loop, 0))


def of_loop(
    context: Context,
    loop: Loop,
    given: Mapping[Final | History, tuple[When, Math]],
    active: Collection[Math],
    sweep_of: type[Sweep],
) -> Iterator[Share]:
    """One loop records the states, and another goes back through them.

    That records what it finds for the values from outside. Their sums over the steps follow it, as large products.
    """
    rewriter = context.rewriter
    when = choices.common([own for own, _ in given.values()])
    given_to = {node: choices.only(own[len(when) :], gradient) for node, (own, gradient) in given.items()}
    forward = rewriter.opened(loop, axis=loop.axis if _can_record(rewriter, loop) else _as_long_as(context, loop.axis))
    step = rewriter.new_step(forward.axis)
    floats = [each for each in forward.previous if each.kind == "float"]
    starts = tuple(given_to.get(Final(loop, each.position), ZERO) for each in floats)
    histories = [given_to.get(History(loop, position), ZERO) for position in range(len(loop.records))]
    of_records = [sliced(each, loop.axis, forward.step) for each in histories]
    # A carried gradient has only the axes that some step gives it.
    spans = [each.axes for each in starts]
    while True:
        carried = tuple(Previous(step.level, at, "float", tuple(sorted(axes))) for at, axes in enumerate(spans))
        sweep = _swept(context, forward, dict(zip(floats, carried, strict=True)), of_records, active, sweep_of)
        earlier = [sweep.gradient_of(each) or ZERO for each in floats]
        if spans == (spans := [axes | each.axes for axes, each in zip(spans, earlier, strict=True)]):
            break

    known = _recalled(context, forward, step)
    nexts = rewriter.substituted(earlier, known)
    awaited, records = set(rewriter.bodies.walk(nexts)), dict[Math, int]()

    def noted(value: Math, own: When) -> Math:
        [value] = rewriter.substituted([value], known)
        changing = [each for each in operands_of_product(value) if _changes(context, each, {step, *carried})]
        # A product that no step waits for is made once, for all of them.
        for each in changing if len(changing) == 1 and not own and value not in awaited else [value]:
            if _changes(context, each, {step, *carried}) and each is not known[forward.step]:
                records.setdefault(choices.only(own, each), len(records))
                value = choices.only(own, value)
        return value

    shares = [_with_values(share, noted) for share in sweep.passed_on]
    backward = rewriter.closed(Loop(step, carried, starts, nexts, tuple(records)))
    of_all: dict[Math, Math] = {value: flipped(History(backward, at), step.axis) for value, at in records.items()}
    of_all[known[forward.step]] = Index(step.axis)

    def of_all_steps(value: Math, own: When) -> Math:
        return rewriter.substituted([value], of_all)[0]

    for share in shares:
        yield _with_values(share, of_all_steps)._replace(over=share.over | {step.axis}, when=(*when, *share.when))
    for position, state in enumerate(floats):
        start = loop.starts[state.position]
        yield Share(start, Final(backward, position), (), state.axes - start.axes, when)


def _swept(
    context: Context,
    loop: Loop,
    of_states: Mapping[Previous, Previous],
    of_records: Sequence[Math],
    active: Collection[Math],
    sweep_of: type[Sweep],
) -> Sweep:
    """One step, gone through backwards."""
    body, names = context.rewriter.bodies.of(loop), context.rewriter.labels.names
    wanted = [*of_states, *(each for each in body.captured if each in active)]
    sweep = sweep_of(context, [*loop.previous, *body.inner], loop.results, wanted)
    for state, gradient in of_states.items():
        result = loop.nexts[state.position]
        sweep.accept(Share(result, gradient, (), state.axes - result.axes, ()))
        names.setdefault(gradient, f"grad_{names.get(state, 'state')}")
    for record, given in zip(loop.records, of_records, strict=True):
        sweep.accept(Share(record, given, (), frozenset(), ()))
    sweep.run()
    return sweep


def _can_record(rewriter: Rewriter, loop: Loop) -> bool:
    """Not if a value of one step has the loop's axis too."""
    return not any(loop.axis in each.axes for each in [*loop.previous, *_within(rewriter, loop)])


def _as_long_as(context: Context, axis: str) -> str:
    """A new axis, for the steps of a loop."""
    name = context.namer.fresh(f"steps_of_{axis}")
    context.same_sizes[name] = context.same_sizes.get(axis, axis)
    return name


def _within(rewriter: Rewriter, loop: Loop) -> Iterator[Math]:
    yield from loop.results
    for node in rewriter.bodies.of(loop).inner:
        yield node
        if isinstance(node, Loop):
            yield from (Index(node.axis), *node.previous, *_within(rewriter, node))


def _worth_recording(rewriter: Rewriter, loop: Loop) -> list[Math]:
    """A record that nothing reads is never made."""
    inner = rewriter.bodies.of(loop).inner
    kept: list[Math] = [*loop.previous, *(each for each in inner if isinstance(each, Item))]
    after_sums: set[Math] = set()
    for node in inner if not any(isinstance(each, Choice) for each in inner) else ():
        follows = any(arg in after_sums and (arg.axes == node.axes or isinstance(node, Part)) for arg in node.args)
        if (isinstance(node, Reduce) and node.how == "sum") or (follows and isinstance(node, Pointwise | Part)):
            after_sums.add(node)
            if not isinstance(node, Pointwise) or is_costly(node):
                kept.append(node)
    return kept


def _recording(rewriter: Rewriter, loop: Loop) -> Loop:
    more = (each for each in _worth_recording(rewriter, loop) if each not in loop.records)
    return replace(loop, records=(*loop.records, *more))


def with_records(roots: Iterable[Math], rewriter: Rewriter) -> tuple[Math, ...]:
    """Each loop also records what its gradient reads, so that the forward pass can save that."""
    roots = tuple(roots)
    while True:
        loops = (each for each in rewriter.bodies.walk(roots) if isinstance(each, Loop) and _can_record(rewriter, each))
        if not (loop := next((each for each in loops if _recording(rewriter, each) is not each), None)):
            return roots
        roots = rewriter.substituted(roots, {loop: _recording(rewriter, loop)})


def _recalled(context: Context, forward: Loop, step: Step) -> dict[Math, Math]:
    """What stands for the forward loop's values in a step of the backward one."""
    rewriter, position = context.rewriter, from_the_end(step.axis, step)
    recording = _recording(rewriter, forward)
    whole, known = rewriter.closed(recording), dict[Math, Math]({forward.step: position})
    for value in _worth_recording(rewriter, forward):
        history = History(whole, recording.records.index(value))
        known[value] = sliced(history, step.axis, position)
        if name := rewriter.labels.names.get(value):
            rewriter.labels.names.setdefault(history, f"every_{name}")
    return known


def _changes(context: Context, value: Math, variables: set[Math]) -> bool:
    return not variables.isdisjoint(context.rewriter.bodies.walk([value]))


def _with_values(share: Share, change: Callable[[Math, When], Math]) -> Share:
    return share._replace(
        gradient=change(share.gradient, share.when),
        factors=tuple(change(each, share.when) for each in share.factors),
        positions=tuple((axis, change(each, share.when)) for axis, each in share.positions),
    )
