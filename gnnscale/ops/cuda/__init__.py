"""The primitives as Triton kernels and torch calls, as `ops/backends.py` describes them."""

from gnnscale.ops.cuda.attention import attend, attend_backward
from gnnscale.ops.cuda.finishing import column_sums
from gnnscale.ops.cuda.hashing import integers, uniform
from gnnscale.ops.cuda.linear import transform
from gnnscale.ops.cuda.maximum import maximum
from gnnscale.ops.cuda.messages import sum_messages, sum_messages_backward
from gnnscale.ops.cuda.numbering import ascending, relabel, transpose
from gnnscale.ops.cuda.sampling import (
    edges_between,
    induce_scopes,
    sample_edges,
    tally,
    thin_edges,
    walk,
)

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
    "sum_messages",
    "sum_messages_backward",
    "tally",
    "thin_edges",
    "transform",
    "transpose",
    "uniform",
    "walk",
]
