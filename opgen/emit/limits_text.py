"""An attribute's limits in words, the same in every target's messages and in the docs."""

from __future__ import annotations

from opgen.spec.model import Attribute


def expectation(attribute: Attribute) -> str:
    """What the value, or each item of a list, must be. Empty if anything of the type will do."""
    if attribute.choices:
        return "one of " + ", ".join(
            f"'{choice}'" if isinstance(choice, str) else str(choice) for choice in attribute.choices
        )
    if attribute.min is not None and attribute.max is not None:
        return f"from {attribute.min} to {attribute.max}"
    if attribute.min is not None or attribute.max is not None:
        return f"at least {attribute.min}" if attribute.max is None else f"at most {attribute.max}"
    return "0 or 1" if attribute.type == "bool" else ""
