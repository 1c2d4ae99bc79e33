"""The primitives. Only this package knows the device; everything above it is plain torch."""

from gnnscale.ops.activation import IDENTITY, Activation
from gnnscale.ops.cpu import set_threads
from gnnscale.ops.edges import (
    arange,
    ascending,
    compact,
    distinct,
    edges_between,
    in_edges,
    induce_scopes,
    integers,
    join,
    per_edge,
    relabel,
    row_sums,
    sample_edges,
    select,
    split,
    tally,
    thin_edges,
    uniform,
    walk,
)
from gnnscale.ops.forms import Edges
from gnnscale.ops.keys import Key
from gnnscale.ops.linear import activate, aggregate, convolve, linear, multiplies_first, trim_table
from gnnscale.ops.mixing import Reduce
from gnnscale.ops.nonlinear import attend, maximum

__all__ = [
    "IDENTITY",
    "Activation",
    "Edges",
    "Key",
    "Reduce",
    "activate",
    "aggregate",
    "arange",
    "ascending",
    "attend",
    "compact",
    "convolve",
    "distinct",
    "edges_between",
    "in_edges",
    "induce_scopes",
    "integers",
    "join",
    "linear",
    "maximum",
    "multiplies_first",
    "per_edge",
    "relabel",
    "row_sums",
    "sample_edges",
    "select",
    "set_threads",
    "split",
    "tally",
    "thin_edges",
    "trim_table",
    "uniform",
    "walk",
]
