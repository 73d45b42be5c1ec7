"""CUDA: the whole of its scheduling, in order."""

from __future__ import annotations

from opgen.passes.accumulators import share_accumulators
from opgen.passes.axes import merge_axes, split_unit_group, unroll_short_axes
from opgen.passes.cases import split_cases
from opgen.passes.cuda.barriers import synchronise
from opgen.passes.cuda.finishing import size_buffers, skip_absent_launches
from opgen.passes.cuda.launches import form_launches, order_launch_axes
from opgen.passes.cuda.packs import keep_rows, pack_accesses
from opgen.passes.cuda.plain_loops import build_stages
from opgen.passes.cuda.products import tile_products
from opgen.passes.cuda.reductions import split_reductions
from opgen.passes.cuda.storing import store_compared
from opgen.passes.cuda.teams import share_in_teams
from opgen.passes.finishing import name_values, quote_spec
from opgen.passes.multiply_adds import fuse_multiply_adds
from opgen.passes.outputs import build_in_outputs, scatter_in_outputs
from opgen.passes.records import record_results
from opgen.passes.stages import cut_into_stages
from opgen.passes.states import update_in_place
from opgen.passes.takes import (
    gather_in_place,
    move_takes_to_loads,
    read_final_states,
    read_tables_in_place,
    select_firsts,
)
from opgen.targets.target import CudaTarget, Pass

PASSES = (
    # On the graph of values.
    Pass(split_cases),
    Pass(split_unit_group),
    Pass(merge_axes, skips_steps=True),
    Pass(read_final_states),
    Pass(select_firsts),
    Pass(record_results),
    Pass(move_takes_to_loads),
    Pass(unroll_short_axes),
    Pass(gather_in_place),
    Pass(cut_into_stages, skips_steps=True),
    Pass(read_tables_in_place),
    Pass(tile_products),
    Pass(store_compared),
    Pass(fuse_multiply_adds),
    # Plain loops, which are right for every program.
    Pass(build_stages, is_required=True),
    Pass(build_in_outputs),
    Pass(scatter_in_outputs),
    Pass(split_reductions),
    # Launches, with a thread for each item.
    Pass(form_launches, is_required=True),
    Pass(order_launch_axes),
    Pass(update_in_place),
    Pass(share_accumulators),
    Pass(share_in_teams),
    Pass(pack_accesses),
    Pass(keep_rows),
    # Ready to spell.
    Pass(size_buffers, is_required=True),
    Pass(name_values, is_required=True),
    Pass(synchronise, is_required=True),
    Pass(skip_absent_launches),
    Pass(quote_spec),
)

CUDA = CudaTarget(PASSES, few_rows=4, least_shared=8, part_length=8192, most_kept_rows=3)
