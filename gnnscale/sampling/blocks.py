"""Grow blocks outwards from the targets, a hop at a time."""

from collections.abc import Callable

from torch import Tensor

from gnnscale import ops
from gnnscale.batch import Block
from gnnscale.graph import Graph

NEARLY_ALL = 0.8  # past this share of the nodes, copying edges costs more than the rows it spares


def sampled_blocks(
    graph: Graph, targets: Tensor, depth: int, choose: Callable[[Tensor, int], ops.Edges]
) -> list[Block]:
    """`choose(frontier, hop)` gives each hop's edges. The outermost hop keeps the graph's ids."""
    blocks: list[Block] = []
    frontier = targets
    for hop in range(depth):
        block = ops.block_of(choose(frontier, hop), frontier, graph.strength)
        if hop < depth - 1:
            block, frontier = ops.compact(block)
        blocks.insert(0, block)
    return blocks


def exact_blocks(
    graph: Graph, targets: Tensor, depth: int, degree: Tensor, ids: Tensor | None = None
) -> list[Block]:
    """All the edges that the targets depend on. For a subgraph, `ids` are its nodes."""
    blocks: list[Block] = []
    frontier = targets
    while len(blocks) < depth:
        block = ops.block_of(ops.in_edges(graph, frontier), frontier, degree, ids)
        if len(blocks) == depth - 1 and ids is None:
            return [block, *blocks]
        compacted, frontier = ops.compact(block)
        if len(frontier) > NEARLY_ALL * graph.nodes:
            whole = ops.whole(graph, degree, ids)
            return [*[whole] * (depth - 1 - len(blocks)), block, *blocks]
        blocks.insert(0, compacted)
    return blocks
