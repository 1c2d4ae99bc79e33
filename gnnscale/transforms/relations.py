"""One relation of a graph: which it is, its reverse, and its edges as numbers that sort."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.core.schema import Relation, Schema, Types
from gnnscale.errors import UserError
from gnnscale.store.adjacency import edges_of, read_adjacency, write_adjacency
from gnnscale.store.cache import derived
from gnnscale.store.source import EdgeChunk
from gnnscale.store.spool import Spool

SAME_PAIRS = 0.9


@dataclass(frozen=True)
class Undirected:
    """One relation's edges, as a plain graph."""

    relation: int

    def __call__(self, graph: Graph, store: Path) -> Graph:
        def build(folder: Path) -> None:
            chunks = (chunk.among(chunk.relation == self.relation) for chunk in edges_of(graph))
            plain = (EdgeChunk(chunk.sources, chunk.destinations) for chunk in chunks)
            write_adjacency(folder, plain, graph.nodes, both_ways=True)

        return read_adjacency(derived(store, self, "Listing neighbours", build), symmetric=True)


def relation_named(schema: Schema, name: str | None) -> int:
    """By default the one whose table has the split or the labels, or the only one."""
    types = schema.types
    if types is None:
        if name is not None:
            raise UserError("task.relation is for a typed graph, and this is plain. Remove it.")
        return 0
    titles = list(map(types.title, types.relations))
    own = [
        number for number, each in enumerate(types.relations) if not each.name.startswith("rev_")
    ]
    given = schema.split_relation
    if name is None:
        found = own if given is None else [given]
    else:
        found = [n for n, each in enumerate(types.relations) if name in (titles[n], each.name)]
    if len(found) != 1:
        problem = (
            "The graph has several relations"
            if name is None
            else f"task.relation={name} is unclear"
        )
        raise UserError(
            f"{problem}. Say task.relation= one of: {', '.join(titles[number] for number in own)}."
        )
    if given not in (None, found[0]):
        raise UserError(
            f"The split or the labels are in the table of {titles[given or 0]}. Predict that "
            "relation, or say dataset.split=random."
        )
    return found[0]


def with_twin(stored: Dataset, number: int) -> tuple[Types | None, int]:
    """The graph's types, with a relation that is this one reversed; and that one's number."""
    graph = stored.graph
    if graph.types is None and graph.symmetric:
        return None, 0
    plain = Types(["node"], [0, graph.nodes], [stored.schema.features], [Relation(0, "edge", 0)], 0)
    types = graph.types or plain
    source, name, destination = types.relations[number]
    if source == destination and graph.symmetric:
        return types, number
    twin = Relation(destination, name[4:] if name.startswith("rev_") else f"rev_{name}", source)
    if twin in types.relations:
        return types, types.relations.index(twin)
    for other, relation in enumerate(types.relations):  # a twin by another name would leak too
        if other != number and relation[::2] == twin[::2]:
            ours, theirs = (pairs_of(graph, each, False)[0] for each in (number, other))
            if len(ours) == len(theirs) and np.array_equal(
                np.sort(ours), np.sort(keys_of(ends_of(theirs)[:, ::-1], False))
            ):
                return types, other
    return replace(types, relations=[*types.relations, twin]), len(types.relations)


def copies_of(stored: Dataset, number: int, reverse: int) -> list[int]:
    """The other relations that hold nearly the same pairs, either way, and so its held-out ones."""
    graph = stored.graph
    relations = graph.types.relations if graph.types else []
    alike = [
        other
        for other, each in enumerate(relations)
        if other not in (number, reverse) and {*each[::2]} == {*relations[number][::2]}
    ]

    def pairs(relation: int) -> np.ndarray:
        return np.unique(keys_of(ends_of(pairs_of(graph, relation, False)[0]), True))

    def is_copy(theirs: np.ndarray) -> bool:
        return np.isin(theirs, ours).sum() >= SAME_PAIRS * max(len(ours), len(theirs), 1)

    ours = pairs(number) if alike else np.empty(0)
    return [other for other in alike if is_copy(pairs(other))]


def pairs_of(graph: Graph, relation: int, is_undirected: bool) -> tuple[np.ndarray, np.ndarray]:
    """The relation's edges as keys, an undirected one once; and their weights, if it has any."""
    keys = Spool(np.int64)
    weights = Spool(np.float32)
    for chunk in edges_of(graph):
        is_first = chunk.sources < chunk.destinations if is_undirected else True
        chunk = chunk.among((chunk.relation == relation) & is_first)
        keys.append(chunk.sources.astype(np.int64) << 32 | chunk.destinations)
        if chunk.weights is not None:
            weights.append(chunk.weights)
    return keys.array(), weights.array()


def keys_of(pairs: np.ndarray, is_undirected: bool) -> np.ndarray:
    first, second = pairs.T
    if is_undirected:
        first, second = np.minimum(first, second), np.maximum(first, second)
    return first.astype(np.int64) << 32 | second


def ends_of(keys: np.ndarray) -> np.ndarray:
    return np.stack([(keys >> 32).astype(np.int32), keys.astype(np.int32)], 1)
