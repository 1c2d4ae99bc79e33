"""The primitives as Numba kernels. `ops/backends.py` says what each does."""

from gnnscale.ops.cpu.attention import attend, attend_backward
from gnnscale.ops.cpu.entries import correlate_entries, drop_entries, multiply_entries
from gnnscale.ops.cpu.epilogue import column_moments, epilogue, epilogue_backward
from gnnscale.ops.cpu.filtering import edges_between, thin_edges
from gnnscale.ops.cpu.maximum import maximum
from gnnscale.ops.cpu.messages import sum_messages, sum_messages_backward
from gnnscale.ops.cpu.numbering import ascending, relabel, tally, transpose
from gnnscale.ops.cpu.sampling import integers, sample_edges, uniform, walk
from gnnscale.ops.cpu.scopes import induce_scopes
from gnnscale.ops.cpu.tiles import column_sums, correlate_mixed, transform

__all__ = [
    "ascending",
    "attend",
    "attend_backward",
    "column_moments",
    "column_sums",
    "correlate_entries",
    "correlate_mixed",
    "drop_entries",
    "edges_between",
    "epilogue",
    "epilogue_backward",
    "induce_scopes",
    "integers",
    "maximum",
    "multiply_entries",
    "relabel",
    "sample_edges",
    "sum_messages",
    "sum_messages_backward",
    "tally",
    "thin_edges",
    "transform",
    "transpose",
    "uniform",
    "walk",
]
