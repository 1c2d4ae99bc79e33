"""The tables between the layers of inference: their rows, their width and their place."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Block, Scope
from gnnscale.core.graph import Graph
from gnnscale.core.table import Table
from gnnscale.engine.placement import Placement
from gnnscale.nn import Network
from gnnscale.sampling.blocks import NEARLY_ALL


@dataclass(frozen=True)
class LayerInput:
    """A row for each of some nodes of a scope."""

    rows: Table
    degree: Tensor
    ids: Tensor | None  # each row's node in the whole graph
    row_of: Tensor | None = None  # each of the scope's nodes; None where they all have a row
    are_products: bool = False  # whether they have been multiplied by the last layer's weight

    @classmethod
    def of(cls, scope: Scope, nodes: Tensor, rows: Table) -> "LayerInput":
        degree = scope.graph.weighted_degree
        if len(nodes) == scope.graph.nodes:
            return cls(rows, degree, scope.ids)
        row_of = ops.places_of(nodes, scope.graph.nodes)
        return cls(rows, degree[nodes], nodes if scope.ids is None else scope.ids[nodes], row_of)

    def block(self, graph: Graph, nodes: Tensor) -> Block:
        edges = ops.in_edges(graph, nodes)
        if self.row_of is None:
            return ops.block_of(edges, nodes, self.degree, self.ids)
        edges = edges._replace(sources=self.row_of.index_select(0, edges.sources))
        return ops.block_of(edges, self.row_of[nodes], self.degree, self.ids)


class Planned(NamedTuple):
    layer: int  # that makes the table; -1 for the model's inputs
    nodes: Tensor
    width: int
    weight: Tensor | None = None  # the last layer's, where the table is kept times that


def plan_tables(
    network: Network, placement: Placement, scope: Scope, depth: int, chunk_edges: int
) -> list[Planned]:
    """Every table that is made before the output of `depth` layers."""
    encoder = network.encoder
    first = -1 if network.inputs.makes_rows else 0
    needed = needed_nodes(scope.graph, scope.seeds, depth - first, chunk_edges)
    tables = [
        Planned(layer, nodes, encoder.widths[layer + 1])
        for layer, nodes in enumerate(needed[:-1], first)
    ]
    weight = encoder.last_weight() if depth == encoder.depth > 1 else None
    if weight is not None:
        rows = len(tables[-1].nodes)
        wide, narrow = (placement.goes_to_disk(4 * rows * width) for width in weight.shape[1:])
        if not narrow and (wide or scope.graph.edges_into(scope.seeds) > 2 * rows):
            tables[-1] = tables[-1]._replace(width=weight.shape[2], weight=weight)
    return tables


def bytes_on_disk(tables: list[Planned], placement: Placement, dtype: torch.dtype) -> int:
    """Two are alive at once."""
    sizes = (dtype.itemsize * len(table.nodes) * table.width for table in tables)
    on_disk = [size if placement.goes_to_disk(size) else 0 for size in sizes]
    return max(map(sum, pairwise([0, *on_disk])), default=0)


def needed_nodes(graph: Graph, nodes: Tensor, depth: int, chunk_edges: int) -> list[Tensor]:
    """The nodes that each layer must compute, the first layer's first."""
    needed = [nodes]
    for _ in range(depth - 1):
        if len(nodes) <= NEARLY_ALL * graph.nodes:
            nodes = ops.reached(graph, nodes, chunk_edges)
        if len(nodes) > NEARLY_ALL * graph.nodes:
            nodes = ops.arange(graph.nodes, nodes)
        needed.insert(0, nodes)
    return needed
