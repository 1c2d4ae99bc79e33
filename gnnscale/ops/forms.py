"""The forms in which the device-neutral code describes work to a backend.

An empty array stands for an absent one: no edges, no own rows, or factors that are all 1.
"""

import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnnscale.core.schema import Types
from gnnscale.ops.arrays import Bits, Floats, Ids, Matrix, Offsets, Shorts, nothing

CHANCE_BITS = 16  # dropout rates are multiples of 2 ** -16
NORM_EPSILON = 1e-5  # added to a variance
SLOPE = 0.2  # of the LeakyReLU on attention scores
PER_EDGE = "sources", "weight", "relation", "edge_ids", "edge_rows"  # of `Edges`, and of a block


class Mixing(NamedTuple):
    """A sparse linear map from a table to `rows` rows. Row v is made of two parts:

        own part:    own_scale[v] * table[own[v]], or nothing where own[v] is -1
        neighbours:  row_scale[v] * sum of weight[e] * source_scale[u] * table[u] over edges u -> v

    The parts are added, or set side by side if `write_halves`. With `read_halves`, the own part
    reads the left half of the table and the neighbours read the right.
    """

    rows: int
    indptr: Offsets
    sources: Ids
    weight: Floats
    row_scale: Floats
    source_scale: Floats
    own: Ids
    own_scale: Floats
    read_halves: bool = False
    write_halves: bool = False

    @classmethod
    def summing(cls, indptr: Tensor, sources: Tensor, own: Tensor | None = None) -> "Mixing":
        ones = nothing(torch.float32, 1, indptr.device)
        own = nothing(sources.dtype, 1, indptr.device) if own is None else own
        return cls(len(indptr) - 1, indptr, sources, ones, ones, ones, own, ones)

    @classmethod
    def picking(cls, rows: Tensor) -> "Mixing":
        return cls.summing(
            nothing(torch.int64, 1, rows.device), nothing(rows.dtype, 1, rows.device), rows
        )._replace(rows=len(rows))

    @classmethod
    def identity(cls, table: Tensor) -> "Mixing":
        """With neither edges nor `own`, row v is the table's."""
        return cls(len(table), *_identity(table.device))

    @property
    def is_identity(self) -> bool:
        return not len(self.indptr) and not len(self.own) and self.rows > 0

    def width(self, table_width: int) -> int:
        return table_width // (1 + self.read_halves) * (1 + self.write_halves)


@functools.cache
def _identity(device: torch.device) -> tuple[Any, ...]:
    return Mixing.picking(nothing(torch.int32, 1, device))[1:]


class Finish(NamedTuple):
    """What happens to a row last: a bias, then ReLU, then dropout."""

    bias: Floats
    relu: bool
    keep: int  # the chance to survive dropout, out of 2 ** CHANCE_BITS
    key: Offsets  # one number
    ids: Ids  # what identifies a row to dropout, if not its number


class Epilogue(NamedTuple):
    """With a `Finish`, whose bias is the norm's: `dropout(residual + relu(norm(rows)))`."""

    weight: Floats  # of the norm, if there is one
    mean: Floats  # of each column; without it each row is standardised by its own
    scales: Floats  # with that, 1 over each column's deviation
    are_own: bool  # whether those two are of these very rows, and so pass on a gradient
    residual: Matrix
    slots: Ids  # where each row is carried to before dropout, or -1


class EpilogueTrace(NamedTuple):
    """What its backward pass needs."""

    active: Bits
    survived: Bits
    standard: Shorts  # the standardised rows, each in 32,767ths of its largest element
    factors: Matrix  # for each row, what standardised it, and the size of one of those steps


class Transformed(NamedTuple):
    """What a backend makes of some `rows`. What was not asked for is empty."""

    out: Tensor  # `finish(rows @ weight)`, or `finish(rows)` with no weight, if there is a finish
    mask: Tensor | None  # what the finish let through, if it is to be kept
    sums: Tensor  # `rows.T @ operand` for the masked operand, if there is one
    # From a backend that has them at hand anyway:
    rows: Tensor | None = None
    operand_sums: Tensor | None = None  # of the masked operand's rows


class Attention(NamedTuple):
    """A softmax over each destination's edges and itself, for each head.

    An edge u -> v scores LeakyReLU(source_vector . table[u] + own_vector . table[own[v]]).
    The vectors are (heads, width); the table has `width` columns for each head, or for all.

    With `queries`, the table has keys in its left half and values in its right. An edge scores
    queries[v] . keys[u], a destination does not attend to itself, and the vectors are only a shape.
    """

    indptr: Offsets
    sources: Ids
    weight: Floats
    own: Ids
    table: Matrix
    source_vector: Matrix
    own_vector: Matrix
    queries: Matrix
    bias: Matrix  # added to the scores: a row for each edge, then for each destination
    keep: int
    key: Offsets
    ids: Ids  # what identifies each destination to dropout


class Messages(NamedTuple):
    """Row v is table[own[v]] plus the sum, over its edges e from u, of

    weight[e] * ReLU(table[u] + edge_table[edge_rows[e]] @ edge_map[:-1] + edge_map[-1]).
    """

    indptr: Offsets
    sources: Ids
    weight: Floats
    own: Ids
    edge_rows: Ids
    edge_table: Matrix
    table: Matrix
    edge_map: Matrix


class Transposed(NamedTuple):
    """A block's edges grouped by table row, for a backward pass that gathers and never scatters."""

    indptr: Offsets
    sources: Ids  # destinations of the block
    order: Offsets  # each edge's place in the block, where asked for
    own: Ids  # the destination that each table row is, or -1


class Edges(NamedTuple):
    """Some incoming edges of a list of nodes, as CSR, with sources as ids in the graph."""

    indptr: Tensor
    sources: Tensor
    weight: Tensor | None = None  # the edge's weight times the sampler's correction
    positions: Tensor | None = None  # in the graph's `indices`, where asked for
    relation: Tensor | None = None
    types: Types | None = None
    edge_ids: Tensor | None = None  # if the graph `gives_edge_ids`
    edge_rows: Tensor | None = None
    edge_table: Tensor | None = None
    padded: bool = False

    def times(self, factors: Tensor) -> "Edges":
        return self._replace(weight=factors if self.weight is None else self.weight * factors)
