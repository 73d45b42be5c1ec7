"""The one pass that makes loops."""

from opgen.passes.nesting.builder import build_loops

__all__ = ["build_loops"]
