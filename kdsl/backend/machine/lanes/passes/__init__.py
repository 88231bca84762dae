"""The passes that only Ascend and the TPC run, and their places among the shared ones."""

from collections.abc import Sequence

from kdsl.backend.machine.lanes.passes.columns import mark_columns
from kdsl.backend.machine.lanes.passes.extremes import gather_extremes, untie_extremes
from kdsl.backend.machine.lanes.passes.fields import pair_fields
from kdsl.backend.machine.lanes.passes.fuse import drop_unread_arrays, fuse_loops
from kdsl.backend.machine.lanes.passes.lengths import nest_quotients, settle_lengths, unroll_windows
from kdsl.backend.machine.lanes.passes.overlap import overlap_trips
from kdsl.backend.machine.lanes.passes.repeats import drop_repeated_loops
from kdsl.backend.machine.lanes.passes.rounding import round_in_conversions
from kdsl.backend.machine.lanes.passes.share import share_registers
from kdsl.backend.machine.lanes.passes.sums import cut_sums, defer_sums
from kdsl.backend.machine.lanes.passes.uniform import keep_in_lanes
from kdsl.backend.machine.nests import ALONG_MEMORY, unflatten_loops
from kdsl.backend.passes import Pass, legalise
from kdsl.backend.passes.loops import normalise_loops
from kdsl.backend.passes.narrow import narrow
from kdsl.backend.passes.promote import promote_cells
from kdsl.backend.passes.reorder import order_reductions
from kdsl.backend.passes.rows import join_rows
from kdsl.backend.passes.simplify import simplify, tidy
from kdsl.backend.passes.vectorise import vectorise


def scalar_passes(*nests: Pass) -> Sequence[Pass]:
    """With a machine's own choice of nest passes. It may add others before `VECTOR_PASSES`."""
    return (
        defer_sums,
        order_reductions,
        unflatten_loops,
        tidy,
        normalise_loops,
        simplify,
        settle_lengths,
        nest_quotients,
        fuse_loops,
        drop_unread_arrays,
        mark_columns,
        cut_sums,
        promote_cells,
        *ALONG_MEMORY,
        *nests,
        join_rows,
        narrow,
        simplify,
        round_in_conversions,
        gather_extremes,
        untie_extremes,
    )


VECTOR_PASSES: Sequence[Pass] = (
    share_registers,
    unroll_windows,
    vectorise,
    drop_unread_arrays,
    drop_repeated_loops,
    pair_fields,
    keep_in_lanes,
    legalise,
    overlap_trips,
)
