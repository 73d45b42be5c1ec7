"""The error of a faulty call in torch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class OpError(RuntimeError, ValueError, TypeError):
    """A faulty call. It is a RuntimeError as torch's own are, and also what the other forms raise."""


@contextlib.contextmanager
def as_op_error() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise OpError(str(error)) from None
