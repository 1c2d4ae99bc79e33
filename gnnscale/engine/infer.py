"""Exact inference, a layer at a time, over only the nodes that the wanted ones depend on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import NamedTuple, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Block, Scope
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Graph
from gnnscale.core.sparse import Table
from gnnscale.engine.placement import Placement
from gnnscale.nn import Network
from gnnscale.runtime.console import track
from gnnscale.sampling.blocks import NEARLY_ALL
from gnnscale.tasks import Task


class Chunk(NamedTuple):
    layer: int
    nodes: Tensor
    rows: Tensor


@dataclass(frozen=True)
class _Table:
    """A layer's input: a row for each of some nodes of a scope."""

    rows: Table
    degree: Tensor
    ids: Tensor | None  # each row's node in the whole graph
    row_of: Tensor | None = None  # each of the scope's nodes; None where they all have a row

    @classmethod
    def of(cls, scope: Scope, nodes: Tensor, rows: Tensor) -> "_Table":
        degree = scope.graph.weighted_degree
        if len(nodes) == scope.graph.nodes:
            return cls(rows, degree, scope.ids)
        row_of = nodes.new_empty(scope.graph.nodes)
        row_of[nodes] = ops.arange(len(nodes), nodes)
        return cls(rows, degree[nodes], nodes if scope.ids is None else scope.ids[nodes], row_of)

    def block(self, graph: Graph, nodes: Tensor) -> Block:
        edges = ops.in_edges(graph, nodes)
        if self.row_of is None:
            return ops.block_of(edges, nodes, self.degree, self.ids)
        edges = edges._replace(sources=self.row_of.index_select(0, edges.sources))
        return ops.block_of(edges, self.row_of[nodes], self.degree, self.ids)


@dataclass
class Inference:
    """A network's outputs on a dataset, as the network views it."""

    network: Network
    data: Dataset
    placement: Placement = field(default_factory=Placement)
    scopes: Callable[[Tensor], Iterator[Scope]] | None = None  # by default the whole graph, once
    chunk_floats: int | None = None  # by default what the placement has room for

    @torch.no_grad()
    def __call__(self, task: Task, examples: Examples) -> Iterator[Tensor]:
        """Each example's output, in order, a chunk at a time."""
        yield from task.outputs(self.network.head, self.encode, examples)

    def encode(self, nodes: Tensor, depth: int | None = None) -> Iterator[Tensor]:
        """The rows of the distinct `nodes` after `depth` layers, in order, a chunk at a time."""
        depth = depth or self.network.encoder.depth
        for scope in self.scopes_of(nodes):
            for chunk in self.layerwise(scope, depth):
                if chunk.layer == depth - 1:
                    yield chunk.rows

    def scopes_of(self, nodes: Tensor) -> Iterator[Scope]:
        return self.scopes(nodes) if self.scopes else iter([Scope(self.data.graph, nodes)])

    @torch.no_grad()
    def layerwise(self, scope: Scope, depth: int) -> Iterator[Chunk]:
        """Every chunk that is computed.

        Two tables are alive, and the first one's product with a weight if there is room.
        """
        self.network.eval()
        encoder = self.network.encoder
        dtype = encoder.table_type(self.placement.precision, self.placement.device)
        budget = self.chunk_floats or self.placement.chunk_floats()
        features = self.data.features
        if scope.ids is not None:
            features = ops.fetch_rows(features, scope.ids, self.placement.device)
        table = _Table(features, scope.graph.weighted_degree, scope.ids)
        for layer, nodes in enumerate(needed_nodes(scope.graph, scope.seeds, depth, budget)):
            if layer == depth - 1:
                yield from self._layer(layer, scope.graph, nodes, table, budget, None)
                return
            out = self.placement.table(len(nodes), encoder.widths[layer + 1], dtype)
            yield from self._layer(layer, scope.graph, nodes, table, budget, out)
            table = _Table.of(scope, nodes, out)

    def _layer(
        self,
        layer: int,
        graph: Graph,
        nodes: Tensor,
        table: _Table,
        budget: int,
        out: Tensor | None,
    ) -> Iterator[Chunk]:
        network = self.network
        floats = sum(network.encoder.widths[layer : layer + 2])
        at_hand = ops.is_at_hand(table.rows, self.placement.device)
        edge_cost = 2 * floats if network.copies_edges or not at_hand else network.edge_floats
        parts = ops.split(graph, nodes, budget, floats, edge_cost)
        shared = self._sharing(graph, nodes, table, budget) if at_hand and len(parts) > 1 else None
        places = repeat(None) if out is None else out.split([*map(len, parts)])
        for part, place in zip(track(parts, f"Layer {layer + 1}"), places, strict=False):
            block = replace(table.block(graph, part), chunk_of=shared)
            rows = self._apply(layer, block, table.rows, place)
            if place is not None:
                ops.put(rows, place)
            yield Chunk(layer, part, rows)

    def _apply(self, layer: int, block: Block, table: Table, out: Tensor | None) -> Tensor:
        block, table = ops.stage(block, table, self.placement.device)
        with ops.products_in(self.placement.precision):
            if layer == 0:
                block, table = self.network.inputs.project(block, table)
            return self.network.encoder.apply_layer(layer, block, cast(Tensor, table), out)

    def _sharing(
        self, graph: Graph, nodes: Tensor, table: _Table, budget: int
    ) -> ops.Chunks | None:
        edges = int(graph.degree.index_select(0, nodes).sum(dtype=torch.float64))
        if edges <= len(table.rows):  # then the blocks' own rows are fewer
            return None
        room = self.placement.spare_floats()
        return ops.Chunks(len(nodes), edges, room, budget // 8, self.placement.table)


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
