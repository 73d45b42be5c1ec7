"""What a comparison finds."""

from __future__ import annotations

from typing import Literal, NamedTuple

Severity = Literal["breaking", "warning", "safe"]


class Change(NamedTuple):
    severity: Severity
    reason: str
