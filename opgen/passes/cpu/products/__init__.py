"""Finds matrix products in the graph, and runs them in blocks."""

from opgen.passes.cpu.products.blocking import block_products, keep_constants_packed

__all__ = ["block_products", "keep_constants_packed"]
