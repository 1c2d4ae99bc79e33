"""The primitives as Numba kernels. `ops/backends.py` says what each does."""

from gnnscale.ops.cpu.attention import attend, attend_backward
from gnnscale.ops.cpu.filtering import edges_between, thin_edges
from gnnscale.ops.cpu.maximum import maximum
from gnnscale.ops.cpu.numbering import ascending, relabel, tally, transpose
from gnnscale.ops.cpu.sampling import integers, sample_edges, uniform, walk
from gnnscale.ops.cpu.scopes import induce_scopes
from gnnscale.ops.cpu.tiles import column_sums, transform

__all__ = [
    "ascending",
    "attend",
    "attend_backward",
    "column_sums",
    "edges_between",
    "induce_scopes",
    "integers",
    "maximum",
    "relabel",
    "sample_edges",
    "tally",
    "thin_edges",
    "transform",
    "transpose",
    "uniform",
    "walk",
]
