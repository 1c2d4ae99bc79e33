"""The primitives as Numba kernels. `ops/edges.py` says what the sampling ones return."""

import numba
import torch

from gnnscale.ops.cpu.attention import attend, attend_backward
from gnnscale.ops.cpu.filtering import edges_between, thin_edges
from gnnscale.ops.cpu.maximum import maximum
from gnnscale.ops.cpu.numbering import ascending, relabel, tally, transpose
from gnnscale.ops.cpu.sampling import integers, sample_edges, uniform, walk
from gnnscale.ops.cpu.scopes import induce_scopes
from gnnscale.ops.cpu.simd import HAS_BF16
from gnnscale.ops.cpu.tiles import column_sums, transform

__all__ = [
    "HAS_BF16",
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
    "set_threads",
    "tally",
    "thin_edges",
    "transform",
    "transpose",
    "uniform",
    "walk",
]


def set_threads(threads: int | None, processes: int = 1) -> int:
    """Use that many threads, or by default a share of the cores, and return the number."""
    threads = min(
        threads or max(1, torch.get_num_threads() // processes), numba.config.NUMBA_NUM_THREADS
    )
    numba.set_num_threads(threads)  # first, since starting Numba's pool resets torch's count
    torch.set_num_threads(threads)
    return threads
