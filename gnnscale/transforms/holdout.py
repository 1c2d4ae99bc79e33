"""Split a relation's edges, and make the graph that carries messages from the rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.graph import Graph
from gnnscale.core.links import TEST, TRAIN, VAL, Links
from gnnscale.errors import UserError
from gnnscale.store.adjacency import edges_of, read_adjacency, write_adjacency
from gnnscale.store.arrays import map_array
from gnnscale.store.cache import derived
from gnnscale.store.edge_features import find, read_carried, write_carried
from gnnscale.store.source import EdgeChunk, row_ranges
from gnnscale.transforms.relations import (
    Undirected,
    copies_of,
    ends_of,
    keys_of,
    pairs_of,
    with_twin,
)

MESSAGE = -1  # the part of an edge that carries messages
MOST_TRAINING = 2**22  # edges that are examples; the rest only carry messages
MOST_HELD_OUT = 2**20  # in a drawn split
MOST_TAKEN = 20_000  # for validation, from the training edges of a split that has none
MOST_DENSITY = 0.9
TOO_DENSE = (
    "Nearly every pair of nodes is joined, which leaves no others to tell them from. To predict a "
    "value for each edge, use task=edge."
)
FOLDS = 5  # so that as many edges are missing as in a step


@dataclass(frozen=True)
class HoldOut:
    """The user's split is kept, where the dataset's examples are pairs. The rest is drawn.

    An edge goes with its reverse. The target relation of the result runs both ways, in a directed
    graph through a twin. A relation that is a copy of it is dropped.
    """

    relation: int
    val_share: float = 0.0
    test_share: float = 0.0
    seed: int = 0
    apart_share: float = 0.0  # of the training edges, which are then the only examples
    keeps_all: bool = False  # for prediction
    fold: int | None = None  # with that: but for the edges of this one

    def __call__(self, stored: Dataset) -> Dataset:
        graph = stored.graph
        types, reverse = with_twin(stored, self.relation)

        def build(folder: Path) -> None:
            keys, weights = pairs_of(graph, self.relation, reverse == self.relation)
            if self.keeps_all:
                parts = np.full(len(keys), MESSAGE, np.int8)
                for rows in row_ranges(len(keys), 1) if self.fold is not None else ():
                    parts[rows][self.folds_of(keys[rows]) == self.fold] = TEST
            else:
                parts = self._split(stored, keys, reverse == self.relation, folder)

            def shown(forth: int, back: int) -> Iterator[EdgeChunk]:
                for rows in row_ranges(len(keys), 1):
                    is_shown = parts[rows] == MESSAGE
                    ends = ends_of(keys[rows][is_shown]).T
                    weight = weights[rows][is_shown] if len(weights) else None
                    yield EdgeChunk(ends[0], ends[1], weight, forth)
                    yield EdgeChunk(ends[1], ends[0], weight, back)

            def every_edge() -> Iterator[EdgeChunk]:
                yield from shown(self.relation, reverse)
                own = [self.relation, reverse, *copies_of(stored, self.relation, reverse)]
                for chunk in edges_of(graph) if graph.types else ():
                    yield chunk.among(~np.isin(chunk.relation, own))

            write_adjacency(folder, every_edge(), graph.nodes, len(types.relations) if types else 1)
            np.save(folder / "apart.npy", np.c_[ends_of(keys[parts >= 0]), parts[parts >= 0]])
            messages = partial(read_adjacency, folder, is_symmetric, types)
            write_carried(folder, stored.edge_features, messages, place_of)

        def place_of(sources: Tensor, destinations: Tensor, relation: Tensor) -> Tensor:
            is_twin = (relation == reverse) & (reverse != self.relation)
            ends = destinations.where(is_twin, sources), sources.where(is_twin, destinations)
            return find(graph, *ends, relation.where(~is_twin, self.relation))

        is_symmetric = graph.symmetric or graph.types is None
        folder = derived(stored.folder, self, "Splitting the edges", build)
        messages = read_adjacency(folder, is_symmetric, types)
        ends = (range(graph.nodes),) * 2
        if types:
            relation = types.relations[self.relation]
            ends = (types.nodes_of(relation.source), types.nodes_of(relation.destination))
        links = Links(
            messages,
            Undirected(self.relation)(messages, folder) if types else messages,
            by_source(map_array(folder / "apart.npy"), graph.nodes, reverse == self.relation),
            self.relation,
            reverse,
            *ends,
        )
        edge_features = read_carried(folder, stored.edge_features)
        data = replace(
            stored, graph=messages, links=links, folder=folder, edge_features=edge_features
        )
        if self.keeps_all:
            return data
        train, val, test = (map_array(folder / f"{part}.npy") for part in (TRAIN, VAL, TEST))
        return replace(data, train=Examples(train), val=Examples(val), test=Examples(test))

    def _split(
        self, stored: Dataset, keys: np.ndarray, is_undirected: bool, folder: Path
    ) -> np.ndarray:
        """Write each split's examples in a random order, and return each edge's part."""
        parts = np.full(len(keys), MESSAGE, np.int8)
        shares = {TEST: self.test_share, VAL: self.val_share}
        most = MOST_HELD_OUT
        if stored.train.nodes.ndim == 2:
            # A pair that repeats counts where it is known first.
            for part, split in ((TEST, stored.test), (VAL, stored.val), (MESSAGE, stored.train)):
                parts[_are_among(keys, keys_of(split.nodes.numpy(), is_undirected))] = part
            shares = {TEST: 0.0, VAL: 0.0 if len(stored.val) else self.val_share}
            most = MOST_TAKEN

        draws = np.empty(len(keys), np.uint32)
        for rows in row_ranges(len(keys), 1):
            draws[rows] = self._draws(keys[rows])
        free = np.count_nonzero(parts == MESSAGE)
        sizes = {part: min(math.ceil(share * free), most) for part, share in shares.items()}
        left = free - sum(sizes.values())
        sizes[TRAIN] = min(math.ceil((self.apart_share or 1) * left), MOST_TRAINING)
        for part, size in sizes.items():
            lowest = draws[parts == MESSAGE]
            if (size := min(size, len(lowest))) > 0:
                lowest.partition(size - 1)
                parts[(parts == MESSAGE) & (draws <= lowest[size - 1])] = part
            places = np.flatnonzero(parts == part)
            in_order = places[draws[places].argsort(kind="stable")]
            np.save(folder / f"{part}.npy", ends_of(keys[in_order]))
        if not self.apart_share:
            parts[parts == TRAIN] = MESSAGE
        return parts

    def folds_of(self, keys: np.ndarray) -> np.ndarray:
        return self._draws(keys) % FOLDS

    def _draws(self, keys: np.ndarray) -> np.ndarray:
        """A number for each pair, the same in either direction."""
        words = keys_of(ends_of(keys), is_undirected=True).view(np.uint64)
        words = words ^ np.uint64(int(ops.Key.of(self.seed)) % 2**64)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            words = (words ^ words >> np.uint64(31)) * np.uint64(factor)
        return (words >> np.uint64(32)).astype(np.uint32)


def check_splittable(data: Dataset) -> None:
    links = data.links
    assert links is not None
    edges = (links.neighbours.edges + links.apart.edges * (1 if links.is_undirected else 2)) // 2
    if not (len(data.train) and len(data.val) and len(data.test) and links.neighbours.edges):
        raise UserError(
            f"The graph's {edges:,} edges leave none for one of training, validation and the test. "
            "Give it more edges, or a split with new pairs in each part."
        )
    pairs = len(links.sources) * (len(links.targets) - (not links.is_bipartite))
    if edges > MOST_DENSITY * pairs / (1 + links.is_undirected):
        raise UserError(TOO_DENSE)


def _are_among(keys: np.ndarray, given: np.ndarray) -> np.ndarray:
    given.sort()
    found = np.zeros(len(keys), bool)
    for rows in row_ranges(len(keys) if len(given) else 0, 1):
        found[rows] = given[given[:-1].searchsorted(keys[rows])] == keys[rows]
    return found


def by_source(rows: Tensor, nodes: int, is_undirected: bool) -> Graph:
    """From rows of a source, a target and a part."""
    if is_undirected:
        rows = torch.cat([rows, rows[:, [1, 0, 2]]])
    rows = rows[(rows[:, 0].long() << 32 | rows[:, 1]).argsort()]
    indptr = torch.searchsorted(rows[:, 0].contiguous(), ops.arange(nodes + 1, rows))
    return Graph(indptr, rows[:, 1].contiguous(), False, relation=rows[:, 2].to(torch.uint8))
