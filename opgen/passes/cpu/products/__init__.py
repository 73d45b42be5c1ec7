"""Finds matrix products in the graph, and runs them in blocks."""

from opgen.passes.cpu.products.blocking import block_products, keep_constants_packed
from opgen.passes.cpu.products.results import multiply_into_outputs

__all__ = ["block_products", "keep_constants_packed", "multiply_into_outputs"]
