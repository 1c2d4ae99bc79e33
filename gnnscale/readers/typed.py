"""Put a typed graph's parts into one space of ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from gnnscale.core.schema import Relation, Types
from gnnscale.errors import UserError
from gnnscale.store.adjacency import check_edges
from gnnscale.store.labels import Labels, Split
from gnnscale.store.source import EdgeChunk, RawGraph, row_ranges


@dataclass
class NodePart:
    nodes: int
    width: int = 0
    features: Iterable[np.ndarray] = ()


@dataclass
class EdgePart:
    source: str
    name: str
    destination: str
    edges: Iterable[EdgeChunk]  # numbered within each end's type
    is_reverse: bool = False  # of a relation that is there already, or has one that is
    width: int = 0  # of its edges' features
    has_twin: bool = False  # whether it has a `rev_` twin in any case


def typed_graph(
    origin: str,
    parts: dict[str, NodePart],
    links: list[EdgePart],
    labelled: str,
    labels: Labels | None,
    split: Split | None,
    directed: bool,
) -> RawGraph:
    """Unless `directed`, a relation between two types gets a `rev_` twin, and one within a type
    runs both ways. Each relation's edge features have columns of their own.
    """
    names = list(parts)
    starts = [0, *accumulate(part.nodes for part in parts.values())]
    relations: list[Relation] = []
    numbers = []  # of each link's relation, and of the one that takes its reversed edges
    for link in links:
        if unknown := {link.source, link.destination} - parts.keys():
            raise UserError(
                f"{origin}: the relation {link.name} names the unknown type {min(unknown)}. "
                f"The types are {', '.join(names)}."
            )
        source = names.index(link.source)
        destination = names.index(link.destination)
        number = len(relations)
        relations.append(Relation(source, link.name, destination))
        is_one_way = (directed or link.is_reverse) and not link.has_twin
        if link.has_twin or not (is_one_way or source == destination):
            relations.append(Relation(destination, f"rev_{link.name}", source))
        numbers.append((number, None if is_one_way else len(relations) - 1))
    if not relations:
        raise UserError(f"{origin} has no relations. A typed graph needs at least one.")
    types = Types(
        names, starts, [part.width for part in parts.values()], relations, names.index(labelled)
    )

    def edges() -> Iterator[EdgeChunk]:
        firsts = [0, *accumulate(link.width for link in links)]
        for link, (number, reverse), first in zip(links, numbers, firsts, strict=False):
            relation = relations[number]
            sizes = (parts[link.source].nodes, parts[link.destination].nodes)
            for chunk in check_edges(f"{origin}, {types.title(relation)}", link.edges, *sizes):
                sources = chunk.sources.astype(np.int64) + starts[relation.source]
                destinations = chunk.destinations.astype(np.int64) + starts[relation.destination]
                padding = [(0, 0), (first, firsts[-1] - first - link.width)]
                own = None if chunk.features is None else np.pad(chunk.features, padding)
                yield EdgeChunk(sources, destinations, chunk.weights, number, own, chunk.times)
                if reverse is not None:
                    yield EdgeChunk(destinations, sources, chunk.weights, reverse, own, chunk.times)

    def features() -> Iterator[np.ndarray]:
        widest = max(1, *types.widths)
        for part in parts.values():
            blank = (
                np.empty((rows.stop - rows.start, 0)) for rows in row_ranges(part.nodes, widest)
            )
            for chunk in part.features if part.width else blank:
                for rows in row_ranges(len(chunk), widest):
                    yield np.pad(chunk[rows], [(0, 0), (0, widest - part.width)])

    return RawGraph(origin, starts[-1], edges(), features(), labels, split, directed, types)
