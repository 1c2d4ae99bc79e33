"""A head for a set of nodes: a graph, or a subgraph."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.core.dataset import Examples
from gnnscale.core.graph import Graph
from gnnscale.nn.heads import Head
from gnnscale.nn.sage import SAGE

Pooling = Literal["sum", "mean", "max"]
COUNTS = 5  # columns that say how a member is joined to its set


def pool(h: Tensor, indptr: Tensor, rows: Tensor, poolings: list[Pooling]) -> Tensor:
    """For each list of rows, each of the poolings, side by side."""
    block = ops.block_of_lists(h, indptr, rows)
    pooled = {}
    if {"sum", "mean"} & set(poolings):
        pooled["sum"] = ops.aggregate(block, h, "gin")
    if "mean" in poolings:
        pooled["mean"] = pooled["sum"] / indptr.diff().unsqueeze(1)
    if "max" in poolings:
        pooled["max"] = ops.maximum(block, h)
    parts = [pooled[name] for name in poolings]
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


@dataclass(frozen=True, eq=False)
class InnerEdges:
    """Those within each of some sets, whose members are the block's rows."""

    block: Block
    counts: Tensor

    @classmethod
    def of(cls, graph: Graph, sets: Examples) -> "InnerEdges":
        assert sets.indptr is not None
        edges = ops.induce_scopes(graph, sets.indptr, sets.nodes)
        inner = ops.graph_of(edges, graph.symmetric)
        inside = inner.degree
        every = graph.degree.index_select(0, sets.nodes)
        sizes = sets.indptr.diff()
        size = sizes.float().repeat_interleave(sizes)
        columns = [inside.log1p(), (every - inside).log1p() / 2, size.log() / 2]
        columns += [4 * inside / (size - 1).clamp(min=1), 2 * inside / every.clamp(min=1)]
        return cls(ops.whole(inner, inner.weighted_degree), torch.stack(columns, 1))


class PoolingHead(Head):
    """Pools a set's rows, and classifies that with `hidden` units, or linearly.

    A node has one row, whichever subgraphs it is in. So `inner_layers` first run on each
    subgraph's own edges, told how many of a member's edges stay inside.
    """

    def __init__(
        self, width: int, outputs: int, poolings: list[Pooling], hidden: int, inner_layers: int
    ) -> None:
        super().__init__(width, outputs)
        self.poolings = poolings
        self.counts = nn.Linear(COUNTS, width) if inner_layers else None
        self.inner = nn.ModuleList(SAGE(width, width, False) for _ in range(inner_layers))
        width *= len(poolings)
        layers = [nn.Linear(width, hidden), nn.ReLU()] if hidden else []
        self.classifier = nn.Sequential(*layers, nn.Linear(hidden or width, outputs))

    def forward(  # type: ignore[override]
        self, h: Tensor, rows: Tensor, indptr: Tensor, inner: InnerEdges | None = None
    ) -> Tensor:
        return self.classifier(self.embed(h, rows, indptr, inner))

    def embed(self, h: Tensor, rows: Tensor, indptr: Tensor, inner: InnerEdges | None) -> Tensor:
        if self.counts is None or inner is None:
            return pool(h, indptr, rows, self.poolings)
        h = h.index_select(0, rows) + self.counts(inner.counts)
        for layer in self.inner:
            h = h + layer(inner.block, h, ops.Activation(relu=True))
        return pool(h, indptr, inner.block.own, self.poolings)
