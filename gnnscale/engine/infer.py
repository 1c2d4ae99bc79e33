"""Exact inference, a layer at a time, over only the nodes that the wanted ones depend on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Block, Scope
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.disk import DiskRows
from gnnscale.core.graph import Graph
from gnnscale.core.table import Table
from gnnscale.engine.placement import Placement
from gnnscale.nn import Network
from gnnscale.runtime.console import track
from gnnscale.sampling.blocks import NEARLY_ALL
from gnnscale.tasks import Task


class Chunk(NamedTuple):
    layer: int
    nodes: Tensor
    rows: Tensor


_Piece = tuple[Tensor, Block, Table]  # some of a layer's nodes, their edges, and the rows read


@dataclass(frozen=True)
class _Table:
    """A layer's input: a row for each of some nodes of a scope."""

    rows: Table
    degree: Tensor
    ids: Tensor | None  # each row's node in the whole graph
    row_of: Tensor | None = None  # each of the scope's nodes; None where they all have a row
    are_products: bool = False  # whether they have been multiplied by the last layer's weight

    @classmethod
    def of(cls, scope: Scope, nodes: Tensor, rows: Table) -> "_Table":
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

    def scratch_bytes(self, nodes: Tensor) -> int:
        """The most that a pass for these nodes keeps on disk at once."""
        encoder = self.network.encoder
        graph = self.data.graph
        size = self._table_type.itemsize
        if self.scopes or not self.placement.goes_to_disk(
            size * graph.nodes * max(encoder.widths[1:])
        ):
            return 0
        needed = needed_nodes(graph, nodes, encoder.depth, self.placement.chunk_floats())
        tables = zip(needed, self._tables(graph, needed), strict=False)
        sizes = (size * len(rows) * width for rows, (width, _) in tables)
        on_disk = [each * self.placement.goes_to_disk(each) for each in sizes]
        return max(map(sum, pairwise([0, *on_disk])), default=0)

    def scopes_of(self, nodes: Tensor) -> Iterator[Scope]:
        return self.scopes(nodes) if self.scopes else iter([Scope(self.data.graph, nodes)])

    @torch.no_grad()
    def layerwise(self, scope: Scope, depth: int) -> Iterator[Chunk]:
        """Every chunk that is computed.

        Two tables are alive, and the first one's product with a weight if there is room.
        """
        self.network.eval()
        budget = self.chunk_floats or self.placement.chunk_floats()
        graph = scope.graph
        features = self.data.features
        if scope.ids is not None:
            features = ops.fetch_rows(features, scope.ids, self.placement.device)
        table = _Table(features, graph.weighted_degree, scope.ids)
        needed = needed_nodes(graph, scope.seeds, depth, budget)
        for layer, (width, weight) in enumerate(self._tables(graph, needed)):
            nodes = needed[layer]
            out = self.placement.table(len(nodes), width, self._table_type)
            if weight is None:
                yield from self._layer(layer, graph, nodes, table, budget, out)
            else:
                chunks = self._layer(layer, graph, nodes, table, budget, None)
                yield from self._multiplied(chunks, weight, out)
            rows = self.placement.readable(out, 2 * out.nbytes) if weight is None else out
            if isinstance(table.rows, DiskRows) and isinstance(rows, DiskRows):
                table.rows.release()
            table = replace(_Table.of(scope, nodes, rows), are_products=weight is not None)
            del out, rows  # or the table would outlive the next layer
        yield from self._layer(depth - 1, graph, needed[-1], table, budget, None)

    @property
    def _table_type(self) -> torch.dtype:
        return self.network.encoder.table_type(self.placement.precision, self.placement.device)

    def _tables(self, graph: Graph, needed: list[Tensor]) -> list[tuple[int, Tensor | None]]:
        """Each hidden table's width, and the last layer's weight where it is kept times that."""
        encoder = self.network.encoder
        tables: list[tuple[int, Tensor | None]] = [
            (w, None) for w in encoder.widths[1 : len(needed)]
        ]
        weight = encoder.last_weight() if len(needed) == encoder.depth > 1 else None
        if weight is not None:
            rows = len(needed[-2])
            wide, narrow = (self.placement.goes_to_disk(4 * rows * w) for w in weight.shape[1:])
            if not narrow and (wide or _edges_of(graph, needed[-1]) > 2 * rows):
                tables[-1] = weight.shape[2], weight
        return tables

    def _multiplied(self, chunks: Iterator[Chunk], weight: Tensor, out: Tensor) -> Iterator[Chunk]:
        done = 0
        for chunk in chunks:
            place = out[done : done + len(chunk.nodes)]
            done += len(place)
            with ops.products_in(self.placement.precision):
                ops.put(ops.linear(chunk.rows, weight, None, ops.Activation(out=place)), place)
            yield chunk

    def _layer(
        self,
        layer: int,
        graph: Graph,
        nodes: Tensor,
        table: _Table,
        budget: int,
        out: Tensor | None,
    ) -> Iterator[Chunk]:
        """The nodes' rows in order. They are also written to `out`."""
        streams = self._streams(graph, nodes, table.rows)
        pieces = self._streamed if streams else self._gathered
        done = 0
        for part, block, read in pieces(layer, graph, nodes, table, budget):
            place = None if out is None else out[done : done + len(part)]
            done += len(part)
            if table.are_products:
                rows = self.network.encoder.apply_last_to_products(block, cast(Tensor, read))
            else:
                rows = self._apply(layer, block, read, place)
            del block, read  # or two pieces would be in memory at once
            if place is not None:
                ops.put(rows, place)
            if not streams:
                yield Chunk(layer, part, rows)
                continue
            most = max(1, budget // (4 * rows.shape[1]))
            for first in range(0, len(part), most):
                span = slice(first, first + most)
                yield Chunk(layer, part[span], rows[span].clone() if place is None else place[span])
            del rows

    def _streams(self, graph: Graph, nodes: Tensor, table: Table) -> bool:
        """Whether to add each row of the table to its destinations, as it is read in order."""
        if not isinstance(table, DiskRows) or self.placement.device.type != "cpu":
            return False
        reads = _edges_of(graph, nodes) + len(nodes)
        return self.network.encoder.is_linear and reads * table.row_bytes > 2 * table.room

    def _streamed(
        self, layer: int, graph: Graph, nodes: Tensor, table: _Table, budget: int
    ) -> Iterator[_Piece]:
        """As many destinations as have room for their sums. Each piece reads the table once."""
        encoder = self.network.encoder
        floats = encoder.widths[layer + 1] * (2 if encoder.residual else 1) + 6
        room = ops.room_for_sums(cast(DiskRows, table.rows))
        edge_cost = 3 if graph.has_edge_data or table.row_of is not None else 1
        for part in track(ops.split(graph, nodes, room, floats, edge_cost), f"Layer {layer + 1}"):
            yield part, table.block(graph, part), table.rows

    def _gathered(
        self, layer: int, graph: Graph, nodes: Tensor, table: _Table, budget: int
    ) -> Iterator[_Piece]:
        network = self.network
        rows = table.rows
        floats = sum(network.encoder.widths[layer : layer + 2])
        at_hand = ops.is_at_hand(rows, self.placement.device)
        edge_cost = 2 * floats if network.copies_edges or not at_hand else network.edge_floats
        parts = ops.split(graph, nodes, budget, floats, edge_cost)
        shared = self._sharing(graph, nodes, table, budget) if at_hand and len(parts) > 1 else None
        held = 0
        for number, part in enumerate(track(parts, f"Layer {layer + 1}")):
            if isinstance(rows, DiskRows) and number == held:
                held += rows.hold(ops.rows_read(table.block(graph, p)) for p in parts[number:])
            block = replace(table.block(graph, part), chunk_of=shared)
            yield part, *ops.stage(block, rows, self.placement.device)

    def _apply(self, layer: int, block: Block, table: Table, out: Tensor | None) -> Tensor:
        with ops.products_in(self.placement.precision):
            if layer == 0:
                block, table = self.network.inputs.project(block, table)
            return self.network.encoder.apply_layer(layer, block, cast(Tensor, table), out)

    def _sharing(
        self, graph: Graph, nodes: Tensor, table: _Table, budget: int
    ) -> ops.Chunks | None:
        edges = _edges_of(graph, nodes)
        if edges <= len(table.rows):  # then the blocks' own rows are fewer
            return None
        room = self.placement.spare_floats()
        return ops.Chunks(len(nodes), edges, room, budget // 8, self.placement.table)


def _edges_of(graph: Graph, nodes: Tensor) -> int:
    return int(graph.degree.index_select(0, nodes).sum(dtype=torch.float64))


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
