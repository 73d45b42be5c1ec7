"""Graphs of values over named axes: what every kind of node shares, and the walks over them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar
from weakref import WeakValueDictionary

Kind = Literal["bool", "int32", "int", "float", "string"]
"""`int` has 64 bits. Math has no `int32`: it is an `int` that a pass has shown to fit."""
NO_AXES: frozenset[str] = frozenset()

_NODES: WeakValueDictionary[Hashable, Node] = WeakValueDictionary()


def assert_never(unhandled: NoReturn) -> NoReturn:
    """Ends a `match`, so that mypy names each kind that it lacks. `typing` has it from Python 3.11."""
    raise AssertionError(f"unhandled: {type(unhandled).__name__}")


class _Interning(type):
    def __call__(cls, *fields: Any, **named: Any) -> Any:
        node = super().__call__(*fields, **named)
        identity = cls, node.identity()
        if (known := _NODES.get(identity)) is not None:
            return known
        # Worked out now, from the operands' own, so that no question about a deep graph recurses.
        vars(node)["args"] = tuple(nodes_in(node.fields()))
        vars(node).update(axes=node.find_axes(), kind=node.find_kind())
        _NODES[identity] = node
        return node


class Node(metaclass=_Interning):
    """Each kind of node is a frozen dataclass. Making an equal node gives the same object, so `is` compares graphs."""

    if TYPE_CHECKING:

        @property
        def args(self) -> tuple[Any, ...]:
            """The nodes among its fields, in order."""

        @property
        def axes(self) -> frozenset[str]:
            """The axes along which it can vary."""

        @property
        def kind(self) -> Kind: ...

    def fields(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in getattr(self, "__match_args__", ()))

    def identity(self) -> Hashable:
        return self.fields()

    def find_axes(self) -> frozenset[str]:
        return axes_of(self.args)

    def find_kind(self) -> Kind:
        """For a node that has no field `kind`."""
        return self.kind

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.fields()


N = TypeVar("N", bound=Node)
T = TypeVar("T")


def axes_of(nodes: Iterable[Node]) -> frozenset[str]:
    return NO_AXES.union(*[node.axes for node in nodes])


def nodes_in(items: Iterable[object]) -> Iterator[Any]:
    """Those in tuples too."""
    for item in items:
        if isinstance(item, Node):
            yield item
        elif isinstance(item, tuple):
            yield from nodes_in(item)


def with_nodes(item: T, change: Callable[[Any], Any]) -> T:
    """A node, a tuple or any other field, with `change` applied to what `nodes_in` finds there."""
    changed: Any = item
    if isinstance(item, Node):
        changed = change(item)
    elif isinstance(item, tuple):
        changed = getattr(item, "_make", tuple)([with_nodes(each, change) for each in item])
    return changed  # type: ignore[no-any-return]


def with_args(node: N, change: Callable[[Any], Any]) -> N:
    """The same operation on other operands."""
    if all(change(arg) is arg for arg in node.args):
        return node
    return type(node)(*with_nodes(node.fields(), change))


def walk(roots: Iterable[N], children: Callable[[N], Iterable[N]] = lambda node: node.args) -> list[N]:
    """Everything reachable from `roots`, operands before their users."""
    order: list[N] = []
    seen: set[N] = set()
    stack: list[tuple[N | None, Iterator[N]]] = [(None, iter(roots))]
    while stack:
        user, rest = stack[-1]
        for node in rest:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(children(node))))
                break
        else:
            stack.pop()
            if user is not None:
                order.append(user)
    return order
