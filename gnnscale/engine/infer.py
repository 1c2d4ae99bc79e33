"""Exact inference, a layer at a time, over only the nodes that the wanted ones depend on."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.console import track
from gnnscale.engine.tables import node_table
from gnnscale.graph import Graph
from gnnscale.nn import Network
from gnnscale.sampling import Sampler
from gnnscale.sampling.blocks import NEARLY_ALL, block_of

CHUNK_FLOATS = 2**24


def needed_nodes(graph: Graph, nodes: Tensor, depth: int) -> list[Tensor]:
    """The nodes that each layer must compute, the first layer's first."""
    needed = [nodes]
    for _ in range(depth - 1):
        if len(nodes) <= NEARLY_ALL * graph.nodes:
            neighbours, _ = ops.tally(graph, nodes, torch.ones_like(nodes, dtype=torch.float32))
            nodes = ops.distinct(torch.cat([nodes, neighbours]), graph.nodes)
        if len(nodes) > NEARLY_ALL * graph.nodes:
            nodes = ops.arange(graph.nodes, nodes)
        needed.insert(0, nodes)
    return needed


@torch.no_grad()
def layer_outputs(
    network: Network,
    graph: Graph,
    features: Tensor,
    nodes: Tensor,
    chunk_floats: int = CHUNK_FLOATS,
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each layer, the nodes that it computed and their rows. At most two tables are alive."""
    network.eval()
    table, ids, degree, row_of = features, None, graph.strength, None
    for depth, needed in enumerate(needed_nodes(graph, nodes, network.depth)):
        inputs, outputs = network.widths[depth : depth + 2]
        edge_cost = 4 * (inputs + outputs) if network.layers[depth].copies_edges else 4
        chunks = ops.split(graph, needed, chunk_floats, inputs + outputs, edge_cost)
        out, done = node_table(len(needed), outputs), 0
        for chunk in track(chunks, f"Layer {depth + 1}"):
            edges, own = ops.in_edges(graph, chunk), chunk
            if row_of is not None:
                edges, own = (
                    edges._replace(sources=row_of.index_select(0, edges.sources)),
                    row_of[chunk],
                )
            out[done : done + len(chunk)] = network.apply_layer(
                depth, block_of(edges, own, degree, ids), table
            )
            done += len(chunk)
        table, ids, degree, row_of = out, None, graph.strength, None
        if len(needed) < graph.nodes:
            ids, degree, row_of = needed, degree[needed], needed.new_empty(graph.nodes)
            row_of[needed] = ops.arange(len(needed), needed)
        yield needed, table


def infer(
    network: Network,
    graph: Graph,
    features: Tensor,
    nodes: Tensor,
    chunk_floats: int = CHUNK_FLOATS,
) -> Tensor:
    """The network's output for each of the distinct `nodes`."""
    for _, table in layer_outputs(network, graph, features, nodes, chunk_floats):  # noqa: B007
        pass
    return table


@torch.no_grad()
def infer_by_batches(network: Network, sampler: Sampler, features: Tensor, nodes: Tensor) -> Tensor:
    """For a sampler whose subgraphs are part of the model. One key, so a node's never changes."""
    network.eval()
    out, done = node_table(len(nodes), network.widths[-1]), 0
    for chunk in track(nodes.split(sampler.batch_size), "Evaluating"):
        out[done : done + len(chunk)] = network(sampler.batch(chunk, ops.Key.of(0)), features)
        done += len(chunk)
    return out
