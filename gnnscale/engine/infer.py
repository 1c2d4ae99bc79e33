"""Exact inference, a layer at a time, over only the nodes that the wanted ones depend on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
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
from gnnscale.engine.tables import LayerInput, bytes_on_disk, plan_tables
from gnnscale.nn import Network
from gnnscale.nn.typed import NodeList
from gnnscale.runtime.console import track
from gnnscale.tasks import Task


class Chunk(NamedTuple):
    layer: int
    nodes: Tensor
    rows: Tensor


_Piece = tuple[Tensor, Block, Table]  # some of a layer's nodes, their edges, and the rows read


@dataclass
class Inference:
    """A network's outputs on a dataset, as the network views it."""

    network: Network
    data: Dataset
    placement: Placement = field(default_factory=Placement)
    scopes: Callable[[Tensor], Iterator[Scope]] | None = None  # by default the whole graph, once
    chunk_floats: int | None = None  # by default what the placement has room for
    unlabelled: Tensor | None = None  # training nodes whose labels are no input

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
        widest = self._table_type.itemsize * self.data.graph.nodes * max(encoder.widths[1:])
        is_whole = self.network.uses_edges and not (self.scopes or self.data.schema.is_collection)
        if not is_whole or not self.placement.goes_to_disk(widest):
            return 0
        scope = Scope(self.data.graph, nodes)
        tables = plan_tables(self.network, self.placement, scope, encoder.depth, self._budget)
        return bytes_on_disk(tables, self.placement, self._table_type)

    def scopes_of(self, nodes: Tensor) -> Iterator[Scope]:
        if self.scopes:
            yield from self.scopes(nodes)
        elif not self.network.uses_edges:
            for ids in nodes.split(self._budget // (2 * sum(self.network.encoder.widths)) + 1):
                graph = ops.moved(Graph.edgeless(len(ids)), ids.device)
                yield Scope(graph, ops.arange(len(ids), ids), ids)
        elif self.data.schema.is_collection:
            yield ops.own_scope(self.data.graph, nodes)
        else:
            yield Scope(self.data.graph, nodes)

    @torch.no_grad()
    def layerwise(self, scope: Scope, depth: int) -> Iterator[Chunk]:
        """Every chunk that a layer computes.

        Two tables are alive, and the first one's product with a weight if there is room.
        """
        self.network.eval()
        budget = self._budget
        graph = scope.graph
        features = self.data.features
        if scope.ids is not None and not self.network.inputs.makes_rows:
            features = ops.fetch_rows(features, scope.ids, self.placement.device)
        table = LayerInput(features, graph.weighted_degree, scope.ids)
        planned = plan_tables(self.network, self.placement, scope, depth, budget)
        for layer, nodes, width, weight in planned:
            out = self.placement.table(len(nodes), width, self._table_type)
            if layer < 0:
                self._make_inputs(nodes if scope.ids is None else scope.ids[nodes], budget, out)
            elif weight is None:
                yield from self._layer(layer, graph, nodes, table, budget, out)
            else:
                chunks = self._layer(layer, graph, nodes, table, budget, None)
                yield from self._multiplied(chunks, weight, out)
            rows = self.placement.readable(out, 2 * out.nbytes) if weight is None else out
            if isinstance(table.rows, DiskRows) and isinstance(rows, DiskRows):
                table.rows.release()
            table = replace(LayerInput.of(scope, nodes, rows), are_products=weight is not None)
            del out, rows  # or the table would outlive the next layer
        yield from self._layer(depth - 1, graph, scope.seeds, table, budget, None)

    @property
    def _budget(self) -> int:
        return self.chunk_floats or self.placement.chunk_floats()

    @property
    def _table_type(self) -> torch.dtype:
        return self.network.encoder.table_type(self.placement.precision, self.placement.device)

    def _make_inputs(self, ids: Tensor, budget: int, out: Tensor) -> None:
        features = self.data.features
        device = self.placement.device
        at_hand = ops.is_at_hand(features, device)
        unlabelled = None if self.unlabelled is None else self.unlabelled.to(device)
        size = budget // (2 * out.shape[1] + (0 if at_hand else features.shape[1])) + 1
        for part, place in zip(track(ids.split(size), "Inputs"), out.split(size), strict=True):
            table = features if at_hand else ops.fetch_rows(features, part, device)
            nodes = NodeList(part.to(device), part if at_hand else None, self.data.graph.types)
            with ops.products_in(self.placement.precision):
                place.copy_(self.network.inputs.rows(table, nodes, unlabelled))

    def _multiplied(self, chunks: Iterator[Chunk], weight: Tensor, out: Tensor) -> Iterator[Chunk]:
        done = 0
        for chunk in chunks:
            with ops.products_in(self.placement.precision):
                ops.linear_into(out[done : done + len(chunk.nodes)], chunk.rows, weight)
            done += len(chunk.nodes)
            yield chunk

    def _layer(
        self,
        layer: int,
        graph: Graph,
        nodes: Tensor,
        table: LayerInput,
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
        reads = graph.edges_into(nodes) + len(nodes)
        return self.network.encoder.is_linear and reads * table.row_bytes > 2 * table.room

    def _streamed(
        self, layer: int, graph: Graph, nodes: Tensor, table: LayerInput, budget: int
    ) -> Iterator[_Piece]:
        """As many destinations as have room for their sums. Each piece reads the table once."""
        encoder = self.network.encoder
        floats = encoder.widths[layer + 1] * (2 if encoder.residual else 1) + 6
        room = ops.room_for_sums(cast(DiskRows, table.rows))
        edge_cost = 3 if graph.has_edge_data or table.row_of is not None else 1
        for part in track(ops.split(graph, nodes, room, floats, edge_cost), f"Layer {layer + 1}"):
            yield part, table.block(graph, part), table.rows

    def _gathered(
        self, layer: int, graph: Graph, nodes: Tensor, table: LayerInput, budget: int
    ) -> Iterator[_Piece]:
        network = self.network
        rows = table.rows
        floats = sum(network.encoder.widths[layer : layer + 2])
        at_hand = ops.is_at_hand(rows, self.placement.device)
        edge_cost = 2 * floats if network.copies_edges or not at_hand else network.edge_floats
        parts = ops.split(graph, nodes, budget, floats, edge_cost)
        shared = self._sharing(graph, nodes, table, budget) if at_hand and len(parts) > 1 else None
        title = f"Layer {layer + 1}"
        ready = track(parts, title)
        if isinstance(rows, DiskRows):
            ready = rows.serving(parts, lambda part: ops.rows_read(table.block(graph, part)), title)
        for part in ready:
            block = replace(table.block(graph, part), chunk_of=shared)
            yield part, *ops.stage(block, rows, self.placement.device)

    def _apply(self, layer: int, block: Block, table: Table, out: Tensor | None) -> Tensor:
        with ops.products_in(self.placement.precision):
            return self.network.encoder.apply_layer(layer, block, cast(Tensor, table), out)

    def _sharing(
        self, graph: Graph, nodes: Tensor, table: LayerInput, budget: int
    ) -> ops.Chunks | None:
        edges = graph.edges_into(nodes)
        if edges <= len(table.rows):  # then the blocks' own rows are fewer
            return None
        room = self.placement.spare_floats()
        return ops.Chunks(len(nodes), edges, room, budget // 8, self.placement.table)
