"""Finds matrix products in the graph, and runs them in blocks."""

from opgen.passes.cpu.products.blocking import block_products, keep_constants_packed, keep_left_packed
from opgen.passes.cpu.products.crossing import block_crossing_products
from opgen.passes.cpu.products.keyed import multiply_by_key
from opgen.passes.cpu.products.neighbours import multiply_neighbours
from opgen.passes.cpu.products.patches import multiply_patches
from opgen.passes.cpu.products.picked import multiply_picked
from opgen.passes.cpu.products.results import accumulate_in_products, multiply_into_outputs
from opgen.passes.cpu.products.sampling import scatter_product_rows
from opgen.passes.cpu.products.spreading import multiply_and_spread
from opgen.passes.cpu.products.steps import multiply_in_steps
from opgen.passes.cpu.products.whole import multiply_whole

__all__ = [
    "accumulate_in_products",
    "block_crossing_products",
    "block_products",
    "keep_constants_packed",
    "keep_left_packed",
    "multiply_and_spread",
    "multiply_by_key",
    "multiply_in_steps",
    "multiply_into_outputs",
    "multiply_neighbours",
    "multiply_patches",
    "multiply_picked",
    "multiply_whole",
    "scatter_product_rows",
]
