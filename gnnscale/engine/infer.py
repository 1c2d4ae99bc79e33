"""Exact inference, a layer at a time, over only the nodes that the wanted ones depend on."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from gnnscale import memory, ops
from gnnscale.batch import Batch
from gnnscale.console import track
from gnnscale.engine.placement import Placement
from gnnscale.graph import Dataset, Graph
from gnnscale.nn import Network
from gnnscale.sampling import Sampler
from gnnscale.sampling.blocks import NEARLY_ALL


def needed_nodes(graph: Graph, nodes: Tensor, depth: int) -> list[Tensor]:
    """The nodes that each layer must compute, the first layer's first."""
    needed = [nodes]
    for _ in range(depth - 1):
        if len(nodes) <= NEARLY_ALL * graph.nodes:
            nodes = ops.reached(graph, nodes, memory.chunk_floats())
        if len(nodes) > NEARLY_ALL * graph.nodes:
            nodes = ops.arange(graph.nodes, nodes)
        needed.insert(0, nodes)
    return needed


def staged(batch: Batch, features: Tensor, device: torch.device) -> Batch:
    """The batch on the device, with the feature rows that it reads if those are not at hand."""
    if ops.is_at_hand(features, device):
        return batch
    first = batch.blocks[0]
    if first.ids is None:
        first, _ = ops.trim_table(first, features)
    rows = ops.arange(len(features), first.own) if first.ids is None else first.ids
    inputs = ops.fetch_rows(features, rows, device)
    blocks = [ops.moved(block, device, pinned=True) for block in (first, *batch.blocks[1:])]
    return replace(ops.moved(batch, device, pinned=True), blocks=blocks, inputs=inputs)


@dataclass
class Inference:
    """A network's outputs on a dataset, as the network views it."""

    network: Network
    data: Dataset
    placement: Placement = field(default_factory=Placement)
    sampler: Sampler | None = None  # one whose subgraphs are part of the model
    chunk_floats: int = field(default_factory=memory.chunk_floats)

    def __call__(self, nodes: Tensor, depth: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Runs of the distinct `nodes`, in order, each with its rows from layer number `depth`."""
        depth = depth or self.network.depth
        if self.sampler:
            return self._by_batches(self.sampler, nodes, depth)
        return (
            (chunk, rows) for layer, chunk, rows in self.layers(nodes, depth) if layer == depth - 1
        )

    @torch.no_grad()
    def layers(self, nodes: Tensor, depth: int) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Every chunk that is computed: its layer, nodes and rows.

        Two tables are alive, and the first one's product with a weight if there is room.
        """
        network, graph, device = self.network.eval(), self.data.graph, self.placement.device
        table, ids, degree, row_of = self.data.features, None, graph.strength, None
        for layer, needed in enumerate(needed_nodes(graph, nodes, depth)):
            inputs, outputs = network.widths[layer : layer + 2]
            at_hand = ops.is_at_hand(table, device)
            copies = network.copies_edges or not at_hand
            edge_cost = 2 * (inputs + outputs) if copies else network.edge_floats
            parts = ops.split(graph, needed, self.chunk_floats, inputs + outputs, edge_cost)
            chunks = self._chunks(needed) if at_hand and len(parts) > 1 else None
            out, done = self.placement.table(len(needed) * (layer < depth - 1), outputs), 0
            for chunk in track(parts, f"Layer {layer + 1}"):
                edges, own = ops.in_edges(graph, chunk), chunk
                if row_of is not None:
                    edges = edges._replace(sources=row_of.index_select(0, edges.sources))
                    own = row_of[chunk]
                block, inputs_read = ops.stage(ops.block_of(edges, own, degree, ids), table, device)
                if chunks:
                    chunks.adopt(block)
                rows = network.apply_layer(layer, block, inputs_read)
                del block, inputs_read  # or they would outlive their table
                if len(out):
                    out[done : done + len(chunk)] = rows
                done += len(chunk)
                yield layer, chunk, rows
            table, ids, degree, row_of = out, None, graph.strength, None
            if len(needed) < graph.nodes and len(out):
                ids, degree, row_of = needed, degree[needed], needed.new_empty(graph.nodes)
                row_of[needed] = ops.arange(len(needed), needed)

    def _chunks(self, nodes: Tensor) -> ops.Chunks:
        edges = self.data.graph.degree.index_select(0, nodes).sum(dtype=torch.float64)
        room, allocate = self.placement.spare_floats(), self.placement.table
        return ops.Chunks(len(nodes), int(edges), room, min(self.chunk_floats, 2**21), allocate)

    @torch.no_grad()
    def _by_batches(
        self, sampler: Sampler, nodes: Tensor, depth: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """With one key, so that a node's subgraph never changes."""
        key, features, sampler = (
            ops.Key.of(0, device=nodes.device),
            self.data.features,
            copy(sampler),
        )
        sampler.depth = depth
        self.network.eval()
        for chunk in track(nodes.split(sampler.batch_size) if len(nodes) else [], "Evaluating"):
            yield (
                chunk,
                self.network(
                    staged(sampler.batch(chunk, key), features, self.placement.device), features
                ),
            )
