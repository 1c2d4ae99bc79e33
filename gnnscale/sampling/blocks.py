"""Grow blocks outwards from the seeds, a hop at a time."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.core.graph import Graph

NEARLY_ALL = 0.8  # past this share of the nodes, copying edges costs more than the rows it spares


def sampled_blocks(
    graph: Graph, seeds: Tensor, depth: int, choose: Callable[[Tensor, int], ops.Edges]
) -> list[Block]:
    """`choose(frontier, hop)` gives each hop's edges. The outermost hop keeps the graph's ids."""
    blocks: list[Block] = []
    frontier = seeds
    for hop in range(depth):
        block = ops.block_of(choose(frontier, hop), frontier, graph.weighted_degree)
        if hop < depth - 1:
            block, frontier = ops.compact(block)
        blocks.insert(0, block)
    return blocks


def exact_blocks(
    graph: Graph, seeds: Tensor, depth: int, degree: Tensor, ids: Tensor | None = None
) -> list[Block]:
    """All the edges that the seeds depend on. For a subgraph, `ids` are its nodes."""
    blocks: list[Block] = []
    frontier = seeds
    while len(blocks) < depth:
        block = ops.block_of(ops.in_edges(graph, frontier), frontier, degree, ids)
        if len(blocks) == depth - 1 and ids is None:
            return [block, *blocks]
        compacted, frontier = ops.compact(block)
        if len(frontier) == block.destinations < NEARLY_ALL * graph.nodes:  # they are whole graphs
            return [
                *[replace(compacted, symmetric=graph.symmetric)] * (depth - len(blocks)),
                *blocks,
            ]
        if len(frontier) > NEARLY_ALL * graph.nodes:
            whole = ops.whole(graph, degree, ids)
            return [*[whole] * (depth - 1 - len(blocks)), block, *blocks]
        blocks.insert(0, compacted)
    return blocks
