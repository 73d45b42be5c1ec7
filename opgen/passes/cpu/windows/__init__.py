"""Takes whose positions are linear in the indices of loops: convolutions, pooling and stencils."""

from opgen.passes.cpu.windows.deposits import deposit_taps_together, stride_deposits
from opgen.passes.cpu.windows.ends import check_ends
from opgen.passes.cpu.windows.filters import sum_taps_in_blocks
from opgen.passes.cpu.windows.halving import pool_pairs_in_place
from opgen.passes.cpu.windows.narrow import slide_across_channels
from opgen.passes.cpu.windows.padding import pad_windows
from opgen.passes.cpu.windows.planes import copy_planes_whole
from opgen.passes.cpu.windows.runs import reuse_taps, stride_windows
from opgen.passes.cpu.windows.taps import write_out_taps

__all__ = [
    "check_ends",
    "copy_planes_whole",
    "deposit_taps_together",
    "pad_windows",
    "pool_pairs_in_place",
    "reuse_taps",
    "slide_across_channels",
    "stride_deposits",
    "stride_windows",
    "sum_taps_in_blocks",
    "write_out_taps",
]
