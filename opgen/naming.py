"""Identifiers for generated code: the spec's own names, unless they would clash."""

from __future__ import annotations

import re
from collections.abc import Callable

from opgen.spec.names import KEYWORDS


class Namer:
    def __init__(self, is_reserved: Callable[[str], bool], parent: Namer | None = None) -> None:
        self._is_reserved, self._parent = is_reserved, parent
        self._taken: set[str] = set()
        # Where each name's numbering has got to, so that it does not start over.
        self._next: dict[str, int] = dict(parent._next) if parent else {}

    def child(self) -> Namer:
        """For an inner block, whose names shadow none of this one's."""
        return Namer(self._is_reserved, self)

    def _is_taken(self, name: str) -> bool:
        return name in self._taken or (self._parent is not None and self._parent._is_taken(name))

    def first_free(self, *wanted: str) -> str:
        return self.fresh(next((name for name in wanted if not self._is_taken(name)), wanted[-1]))

    def fresh(self, wanted: str = "") -> str:
        """With nothing wanted, a numbered temporary."""
        base = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")
        base = f"_{base}" if base[:1].isdigit() else base
        if base and (base in KEYWORDS or self._is_reserved(base)):
            base += "_"
        name = base
        while not name or name in KEYWORDS or self._is_reserved(name) or self._is_taken(name):
            number = self._next.get(base, 2 if base else 1)
            self._next[base] = number + 1
            # No reserved name ends in `_`, so some number always serves.
            name = f"{base or 't'}{number}"
            if self._is_reserved(name):
                name += "_"
        self._taken.add(name)
        return name
