"""One small rule for each ONNX op: its outputs' sizes, and its math over named axes."""

from opgen.fusion.rules import moves, picks, pointwise, products, reductions, windows
from opgen.fusion.rules.base import ROLES, RULES

__all__ = ["ROLES", "RULES", "moves", "picks", "pointwise", "products", "reductions", "windows"]
