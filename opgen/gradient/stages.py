"""Makes the stages of a gradient: ops of their own, and the plan by which the torch runtime runs them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from opgen.gradient import choices
from opgen.gradient.cuts import Cut, Cuts
from opgen.gradient.derive import Derived, beside, derive, memory_order
from opgen.gradient.order import freeing_first
from opgen.gradient.positions import taps_in
from opgen.gradient.rooms import least_room, wider_room
from opgen.gradient.saving import twin_of, values_to_save
from opgen.gradient.sinking import sunk
from opgen.gradient.terms import pick_axes
from opgen.gradient.weights import Room, operands_of_product
from opgen.lang.program import Program, Typing
from opgen.runtime.python.math.graph import walk
from opgen.runtime.python.math.nodes import History, Input, Math, Take
from opgen.runtime.python.model.dtypes import DTYPES
from opgen.runtime.python.model.gradient_plan import Kept, Plan, Stage
from opgen.spec import limits
from opgen.spec.model import ELLIPSIS, Axis, Group, Op, StageOp, Tensor


@dataclass(frozen=True)
class Backward:
    """The gradient of an op, for the combinations of one typing."""

    op: Op
    typing: Typing
    plan: Plan
    programs: tuple[Program, ...]
    """One for each stage of the plan, and then of its roomy one."""
    spanning: Mapping[Tensor, frozenset[str]]
    """The inputs whose gradients compute a large product again by themselves, each with its axes."""


def why_not_compiled(program: Program) -> str | None:
    """Why the op gets no kernels for its gradient, if it gets none."""
    op = program.op
    if op.backward:
        return f"its spec names {op.backward} under `backward`"
    if op.form != "compute":
        return "it has no `compute` math"
    if not op.has_torch_form:
        return "torch has no 4-bit tensors"
    if any(len(walk(typing.outputs.values())) > limits.DIFFERENTIATED_NODES for typing in program.typings):
        return f"it has over {limits.DIFFERENTIATED_NODES:,} operations. Its gradient runs as torch ops"
    return None


def backwards_of(program: Program) -> list[Backward]:
    """One for each typing in which some output depends on a float input."""
    derived = (derive(program.op, typing) for typing in program.typings if not why_not_compiled(program))
    return [_with_roomy_plan(_Stages(each).backward(least_room(each))) for each in derived if each.gradients]


def _with_roomy_plan(lean: Backward) -> Backward:
    """A second plan keeps the hidden layers, for the calls in which they are small."""
    op, later = lean.op, lean.programs[lean.plan.has_saving :]
    room, wanted_by = wider_room(op, walk(lean.typing.outputs.values()), later, lean.spanning)
    if not room.hidden:
        return lean
    roomy = _Stages(derive(op, lean.typing)).backward(room)
    if roomy.plan.kept == lean.plan.kept:
        return lean
    plan = lean.plan._replace(roomy=roomy.plan._replace(wanted_by=wanted_by))
    return replace(lean, plan=plan, programs=lean.programs + roomy.programs)


def whole_program(derived: Derived) -> Program:
    """All the gradients as one op, which computes again whatever it needs of the forward pass."""
    stages = _Stages(derived)
    return stages.program("backward", {stages.gradient(each): value for each, value in derived.gradients.items()})


class _Stages:
    def __init__(self, derived: Derived) -> None:
        self._derived, self._op, self._context = derived, derived.op, derived.context
        self._rewriter, self._namer = derived.context.rewriter, derived.context.namer
        self._float = self._namer.fresh("Kept")
        self._tensors = {tensor.name: tensor for tensor in derived.upstream.values()}
        self._kept: dict[str, Kept] = {}
        forward = walk(derived.forward.outputs.values())
        self._picking_rows = frozenset[str]().union(*(pick_axes(operands_of_product(node)) for node in forward))

    def backward(self, room: Room) -> Backward:
        derived, programs = self._derived, []
        saved = {node: self._keep(node, "saved", twin_of(derived, node)) for node in values_to_save(derived, room)}
        if saved:
            when = choices.needs(derived.forward.outputs.values(), self._rewriter.bodies)
            outputs = {replace(each, optional=False): derived.forward.outputs[each.name] for each in self._op.outputs}
            outputs |= {tensor: choices.only(when[_source(node)], node) for node, tensor in saved.items()}
            programs.append(self.program("saving", outputs))

        known = {node: _read(tensor, node) for node, tensor in saved.items()}
        values: Sequence[Math] = self._rewriter.substituted(derived.gradients.values(), known)
        values = sunk(values, self._rewriter, room.holds)
        ties = [self._rewriter.substituted(each, known) for each in self._context.ties]
        # Inputs of one type with the same gradient, as in `x + residual`, share a tensor.
        firsts: dict[tuple[Math, str], Tensor] = {}
        owners = {
            tensor: firsts.setdefault((value, beside(tensor, "").type_text), tensor)
            for tensor, value in zip(derived.gradients, values, strict=True)
        }
        roots = {tensor: value for (value, _), tensor in firsts.items()}
        passed = self._passed_through(roots)
        roots = {tensor: value for tensor, value in roots.items() if tensor not in passed}
        results = {tensor: self.gradient(tensor) for tensor in roots} | passed
        cuts = Cuts(room, roots, [(value, best) for value, best in ties], self._rewriter.bodies)
        programs += freeing_first(self._op, self._later_stages(cuts.stages, roots, results), self._kept)

        plan = Plan(
            has_saving=bool(saved),
            stages=tuple(_stage(self._op, each.op) for each in programs),
            kept=self._kept,
            upstream={name: tensor.name for name, tensor in derived.upstream.items()},
            gradients={tensor.name: results[owner].name for tensor, owner in owners.items()},
        )
        return Backward(self._op, derived.forward, plan, tuple(programs), cuts.spanning)

    def _passed_through(self, roots: dict[Tensor, Math]) -> dict[Tensor, Tensor]:
        """The inputs whose gradient is an output's, as a residual's is, so that no kernel need copy it."""
        found = {
            tensor: given
            for tensor, value in roots.items()
            for given in self._derived.upstream.values()
            if value is _read(given, value) and beside(tensor, "").type_text == given.type_text
        }
        # A plan has at least one stage.
        return found if len(found) < len(roots) else {}

    def _later_stages(self, cuts: list[Cut], roots: dict[Tensor, Math], results: dict[Tensor, Tensor]) -> list[Program]:
        when = choices.needs(roots.values(), self._rewriter.bodies)
        known: dict[Math, Math] = {}
        programs = []
        for cut in cuts:
            kept = {node: self._keep(node, "part") for node in cut.handed}
            outputs = {results[tensor]: roots[tensor] for tensor in cut.gradients}
            outputs |= {tensor: choices.only(when[node], node) for node, tensor in kept.items()}
            tensors = [replace(tensor, optional=len(outputs) > 1) for tensor in outputs]
            values = self._rewriter.substituted(outputs.values(), known)
            programs.append(self.program(tensors[0].name, dict(zip(tensors, values, strict=True))))
            known |= {node: _read(tensor, node) for node, tensor in kept.items()}
        return programs

    def gradient(self, tensor: Tensor) -> Tensor:
        return beside(tensor, self._namer.fresh(tensor.gradient_name))

    def _keep(self, node: Math, role: str, twin: str | None = None) -> Tensor:
        order, rows = memory_order(self._op), self._picking_rows
        axes = sorted(node.axes, key=lambda axis: (axis not in rows, order.index(axis) if axis in order else -1, axis))
        # As a tensor with these axes has them, so that a pass along one suits the other.
        alike = (each for each in reversed(self._op.tensors) if node.axes.issubset(each.axes))
        if like := self._op.tensor(twin) if twin else next(alike, None):
            axes = [axis for axis in like.axes if axis in node.axes]
        elif part := next((each for each in self._op.inputs if _ends_later(each, axes)), None):
            axes.sort(key=lambda axis: axis == part.axes[-1])
        label = self._rewriter.labels.names.get(node)
        name = self._namer.fresh(f"{role}_{label}" if label else role)
        dtype = {"float": self._float, "int": "int64"}.get(node.kind, "bool")
        shape = tuple(self._item(axis) for axis in axes)
        self._kept[name] = Kept(node.kind, tuple(self._context.same_sizes.get(axis, axis) for axis in axes), twin)
        span = self._op.span
        tensor = self._tensors[name] = Tensor(name=name, dtype=dtype, shape=shape, span=span, is_whole=True)
        return replace(tensor, optional=bool(twin))

    def _item(self, axis: str) -> Axis | Group:
        is_group = axis == ELLIPSIS or axis in self._op.groups
        return Group(axis) if is_group else Axis((int(axis) if axis.isdigit() else axis,))

    def program(self, purpose: str, outputs: Mapping[Tensor, Math]) -> Program:
        op, typing = self._op, self._derived.forward
        read = {node.name for node in walk(outputs.values()) if isinstance(node, Input)}
        floats = [DTYPES[name] for name in typing.float_types]
        combinations = tuple({**each, self._float: own} for each, own in zip(typing.combinations, floats, strict=True))
        own: dict[str, Any] = {
            "inputs": (*op.inputs, *(tensor for name, tensor in self._tensors.items() if name in read)),
            "outputs": tuple(outputs),
            "types": {**op.types, self._float: tuple(dict.fromkeys(floats))},
        }
        stage = StageOp(
            **{field.name: getattr(op, field.name) for field in fields(Op)} | own,
            purpose=purpose,
            given_sizes=op.sizes,
            same_sizes=self._context.same_sizes,
            short_axes=_short_axes(self._derived) if purpose != "saving" else frozenset(),
        )
        values = {tensor.name: value for tensor, value in outputs.items()}
        return Program(stage, (Typing(combinations, values, self._rewriter.labels, typing.float_types),))


def _short_axes(derived: Derived) -> frozenset[str]:
    """The taps of windows, and the batch of an op that has planes."""
    takes = (node for node in walk(derived.forward.outputs.values()) if isinstance(node, Take))
    positions = (each for take in takes for each in zip(take.along, take.indices, strict=True))
    taps = {axis for source, position in positions for axis in taps_in(position, source, derived.op)}
    taps.difference_update(*(output.axes for output in derived.op.outputs))
    widest = max(derived.op.tensors, key=lambda tensor: len(tensor.axes)).axes
    return frozenset([*taps, *widest[:1]] if len(widest) > 2 else taps)


def _ends_later(tensor: Tensor, axes: Sequence[str]) -> bool:
    """Whether it has only these axes, and the last of them is not its own last."""
    return set(tensor.axes) <= set(axes) and any(axis in tensor.axes[:-1] for axis in axes[-1:])


def _source(node: Math) -> Math:
    """The forward pass may not read a record itself."""
    return node.loop if isinstance(node, History) else node


def _read(tensor: Tensor, node: Math) -> Math:
    return Input(tensor.name, node.kind, tensor.axes)


def _stage(forward: Op, op: Op) -> Stage:
    return Stage(tuple(each.name for each in op.inputs[len(forward.inputs) :]), tuple(each.name for each in op.outputs))
