"""What every statement of the loop IR has."""

from __future__ import annotations

from functools import cached_property

from opgen.loops.values import Value
from opgen.runtime.python.math.graph import nodes_in


class BaseStatement:
    @cached_property
    def operands(self) -> tuple[Value, ...]:
        """The values among its own fields. Those of its body are not."""
        return tuple(nodes_in(getattr(self, name) for name in value_fields(self)))


def value_fields(statement: BaseStatement) -> list[str]:
    return [name for name in getattr(statement, "__match_args__", ()) if name != "body"]
