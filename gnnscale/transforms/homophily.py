"""How alike the labels of neighbours are."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.graph import Graph

MOST_NODES = 200_000  # whose edges are looked at, evenly spaced


def neighbouring(
    graph: Graph, nodes: Tensor, most: int = MOST_NODES
) -> Iterator[tuple[Tensor, Tensor]]:
    """Pairs of places in `nodes` that an edge joins.

    In a typed graph, where labelled nodes rarely touch, a random walk of two steps does.
    """
    place_of = ops.places_of(nodes, graph.nodes)
    sample = nodes[:: len(nodes) // most + 1].contiguous()
    for part in ops.split(graph, sample, 2**20, 8, 1):
        if graph.types:
            here, _, there = ops.walk(graph, part.repeat(8), 2, ops.Key.of(0))
        else:
            edges = ops.in_edges(graph, part)
            here = ops.per_edge(edges, part)
            there = edges.sources
        counted = (there != here) & (place_of[there] >= 0)
        yield place_of[here[counted]], place_of[there[counted]]


def assortativity(graph: Graph, nodes: Tensor, labels: Tensor) -> tuple[float, int]:
    """The correlation of the labels across edges (Newman, 2003), and over how many edges.

    It is 0 by chance, whatever the balance of the classes. A matrix holds several labels.
    """
    pairs = [torch.stack(pair) for pair in neighbouring(graph, nodes, most=5_000)]
    ends = torch.cat(pairs, 1)
    count = ends.shape[1]
    if not count:
        return 0.0, 0
    ends = ends[:, :: count * labels[0].numel() // 2**21 + 1]
    if labels.ndim == 1:
        here, there = labels[ends]
        by_chance = float((labels[ends].flatten().bincount() / ends.numel()).square().sum())
        excess = float((here == there).float().mean()) - by_chance
        return excess / max(1 - by_chance, 1e-9), count
    centred = (labels[ends] - labels[ends].nanmean((0, 1))).nan_to_num()
    variance = float(centred.square().sum()) / 2
    return float(centred.prod(0).sum()) / max(variance, 1e-30), count
