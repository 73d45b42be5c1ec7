"""The CPU: the whole of its scheduling, in order, and the facts that its passes and its C++ runtime read."""

from __future__ import annotations

from opgen.passes.absences import skip_absent_outputs
from opgen.passes.accumulators import share_accumulators
from opgen.passes.axes import merge_axes, split_unit_group, unroll_short_axes
from opgen.passes.branches import branch_on_choices
from opgen.passes.cases import split_cases
from opgen.passes.cpu.books import hold_books, narrow_codes
from opgen.passes.cpu.channel_groups import run_across_groups
from opgen.passes.cpu.channels import gather_channels_first, gather_channels_last
from opgen.passes.cpu.guards import try_without_guards
from opgen.passes.cpu.integers import (
    convert_before_picking,
    convert_distances,
    load_bytes_as_floats,
    look_up_nibbles,
    narrow_integers,
    shift_for_division,
)
from opgen.passes.cpu.jamming import jam_columns, jam_rows, prefetch_next_group
from opgen.passes.cpu.layouts import order_buffers, pack_strided_loads
from opgen.passes.cpu.panels import lay_out_in_panels
from opgen.passes.cpu.permutes import gather_whole_rows, plan_permutes, skip_repeated_rows
from opgen.passes.cpu.positions import narrow_positions
from opgen.passes.cpu.products import (
    accumulate_in_products,
    block_crossing_products,
    block_products,
    keep_constants_packed,
    keep_left_packed,
    multiply_and_spread,
    multiply_by_key,
    multiply_in_steps,
    multiply_into_outputs,
    multiply_neighbours,
    multiply_patches,
    multiply_picked,
    multiply_whole,
    scatter_product_rows,
)
from opgen.passes.cpu.rows import convert_rows_once, keep_rows_in_outputs, prefetch_panels, prefetch_rows
from opgen.passes.cpu.softmaxes import scale_by_reciprocals, shorten_softmaxes
from opgen.passes.cpu.steps import prefetch_steps
from opgen.passes.cpu.threads import share_between_threads
from opgen.passes.cpu.tiles import pair_stores, transpose_in_tiles
from opgen.passes.cpu.unrolling import accumulate_products, widen_steps, write_out_picks
from opgen.passes.cpu.vectors import interchange, split_short_rows, vectorise
from opgen.passes.cpu.windows import (
    check_ends,
    copy_planes_whole,
    deposit_taps_together,
    pad_windows,
    pool_pairs_in_place,
    reuse_taps,
    slide_across_channels,
    stride_deposits,
    stride_windows,
    sum_taps_in_blocks,
    write_out_taps,
)
from opgen.passes.crossings import block_crossing_reductions
from opgen.passes.finishing import allocate_buffers, name_values, quote_spec, share_buffers
from opgen.passes.multiply_adds import fuse_multiply_adds
from opgen.passes.nesting import build_loops
from opgen.passes.outputs import build_in_outputs, scatter_in_outputs
from opgen.passes.records import record_results
from opgen.passes.reuse import hoist_costly, keep_for_later
from opgen.passes.scatters import share_scatter_tables
from opgen.passes.stages import cut_into_stages
from opgen.passes.states import update_in_place
from opgen.passes.takes import (
    gather_in_place,
    move_takes_to_loads,
    read_final_states,
    read_tables_in_place,
    rename_axes,
    select_firsts,
)
from opgen.targets.target import Costs, CpuTarget, Memory, Pass, Products, Threading

PASSES = (
    # On the graph of values.
    Pass(split_cases),
    Pass(split_unit_group),
    Pass(rename_axes),
    Pass(merge_axes, skips_steps=True),
    Pass(read_final_states),
    Pass(select_firsts),
    Pass(record_results),
    Pass(convert_distances),
    Pass(scale_by_reciprocals),
    Pass(multiply_patches, skips_steps=True),
    Pass(multiply_and_spread, skips_steps=True),
    Pass(scatter_product_rows, skips_steps=True),
    Pass(move_takes_to_loads),
    Pass(multiply_by_key, skips_steps=True),
    Pass(multiply_picked, skips_steps=True),
    Pass(block_crossing_products, skips_steps=True),
    Pass(block_products, skips_steps=True),
    Pass(multiply_in_steps),
    Pass(multiply_whole),
    Pass(try_without_guards),
    Pass(block_crossing_reductions, skips_steps=True),
    Pass(slide_across_channels, skips_steps=True),
    Pass(pool_pairs_in_place, skips_steps=True),
    Pass(pad_windows, skips_steps=True),
    Pass(sum_taps_in_blocks, skips_steps=True),
    Pass(deposit_taps_together, skips_steps=True),
    Pass(gather_channels_last, skips_steps=True),
    Pass(gather_channels_first, skips_steps=True),
    Pass(run_across_groups, skips_steps=True),
    Pass(multiply_neighbours, skips_steps=True),
    Pass(jam_columns, skips_steps=True),
    Pass(shorten_softmaxes),
    Pass(check_ends),
    Pass(unroll_short_axes),
    Pass(narrow_positions),
    Pass(gather_in_place),
    Pass(cut_into_stages, skips_steps=True),
    Pass(fuse_multiply_adds),
    Pass(jam_rows, skips_steps=True),
    Pass(shift_for_division),
    Pass(convert_before_picking),
    Pass(narrow_integers),
    Pass(narrow_codes),
    Pass(look_up_nibbles),
    Pass(load_bytes_as_floats),
    Pass(read_tables_in_place),
    # Plain loops, which are right for every program.
    Pass(build_loops, is_required=True),
    # On the loops.
    Pass(keep_constants_packed),
    Pass(multiply_into_outputs),
    Pass(accumulate_in_products),
    Pass(keep_left_packed),
    Pass(share_scatter_tables),
    Pass(build_in_outputs),
    Pass(write_out_taps),
    Pass(hoist_costly),
    Pass(vectorise),
    Pass(split_short_rows),
    Pass(scatter_in_outputs),
    Pass(interchange),
    Pass(stride_windows),
    Pass(pack_strided_loads),
    Pass(keep_for_later),
    Pass(order_buffers),
    Pass(plan_permutes),
    Pass(hold_books),
    Pass(write_out_picks),
    Pass(widen_steps),
    Pass(accumulate_products),
    Pass(prefetch_rows),
    Pass(prefetch_panels),
    Pass(prefetch_next_group),
    Pass(prefetch_steps),
    Pass(share_between_threads),
    Pass(share_accumulators),
    Pass(reuse_taps),
    Pass(copy_planes_whole),
    Pass(gather_whole_rows),
    Pass(skip_repeated_rows),
    Pass(convert_rows_once),
    Pass(keep_rows_in_outputs),
    Pass(pair_stores),
    Pass(transpose_in_tiles),
    Pass(stride_deposits),
    Pass(branch_on_choices),
    Pass(update_in_place),
    Pass(lay_out_in_panels),
    Pass(share_buffers),
    Pass(skip_absent_outputs),
    # Ready to spell.
    Pass(allocate_buffers, is_required=True),
    Pass(name_values, is_required=True),
    Pass(quote_spec),
)

CPU = CpuTarget(
    PASSES,
    lanes=8,
    registers=16,
    window_rows=7,
    instructions_per_nanosecond=6,
    costs=Costs(scattered_load=2, scattered_store=2.5, alternate_access=0.5, across_lanes=10),
    memory=Memory(
        longest_prefetched_row=64 << 10,
        longest_remembered_row=8 << 10,
        prefetch_streams=6,
        reused_in_first_cache=2 << 10,
        reused_in_second_cache=64 << 10,
        largest_cached_nest=1 << 20,
        padded_room=4 << 10,
    ),
    # Handing out work costs about 2 microseconds, and waking a thread more.
    threading=Threading(least_shared_nanoseconds=24e3, nanoseconds_per_task=6e3, most_tasks=32, most_shared_loops=8),
    products=Products(
        tile_rows={16: 6, 32: 8},
        few_rows=4,
        most_unpacked_rows=48,
        left_room=96 << 10,
        packed_columns=64,
        packed_depth=256,
        computed_columns=32,
        most_rows=384,
        least_rows=48,
        result_room=48 << 10,
        chained_rows=96,
        chained_columns=256,
        crossing_columns=192,
        stepped_rows=32,
        early_rows=128,
        least_picked_matrix=8 << 10,
    ),
)
