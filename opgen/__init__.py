"""One YAML spec in; a fast, safe ONNX Runtime custom op out, with its schema, torch op and docs."""

from opgen.errors import OpgenError
from opgen.loading import load

__all__ = ["OpgenError", "load", "register_runtime_schemas"]


def register_runtime_schemas() -> None:
    """Teaches onnx every op that the installed ONNX Runtime has and onnx lacks. Calling it again is harmless."""
    from opgen.models import runtime_schemas

    runtime_schemas.register()
