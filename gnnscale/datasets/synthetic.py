"""Graphs that need no files: generated ones of any size, and Zachary's karate club."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from gnnscale.core.options import Seed, number, whole
from gnnscale.readers.typed import EdgePart, NodePart, typed_graph
from gnnscale.store.labels import MOST_CLASSES, Labels, Split
from gnnscale.store.source import EdgeChunk, RawGraph, Source, edge_chunks, row_ranges

COMMUNITY = 1000  # nodes, roughly; all of one class
SKEW = 0.7  # the node of rank r has an expected degree that goes as (r + DAMPING) ** -SKEW
DAMPING = 10


@dataclass
class Synthetic(Source):
    """Power-law degrees, and communities whose class shows only faintly in each node's features.

    Aggregating over neighbours therefore helps, and a model that does it wrong loses accuracy.
    A typed graph has labelled items, users with narrower features, and tags with none.
    """

    nodes: Annotated[int, whole(8)] = 20_000
    degree: Annotated[float, number("a number from 0 to 100,000", lambda v: 0 <= v <= 100_000)] = 20
    width: Annotated[int, whole(1, 2**16)] = 64
    classes: Annotated[int, whole(2, MOST_CLASSES)] = 10
    homophily: Annotated[float, number("a number from 0 to 1", lambda v: 0 <= v <= 1)] = 0.6
    train_fraction: Annotated[float, number("a number between 0 and 1", lambda v: 0 < v < 1)] = 0.2
    typed: bool = False
    seed: Seed = 0

    def read(self) -> RawGraph:
        rng = np.random.default_rng(self.seed)
        origin = "dataset=synthetic"
        tags, users = (max(1, self.nodes // share) * self.typed for share in (20, 3))
        # Each node's id, by rank. Shuffled, so that ids tell nothing.
        items, *others = (
            rng.permutation(np.arange(n, dtype=np.int32))
            for n in (self.nodes - users - tags, users, tags)
        )
        train = min(max(1, round(len(items) * self.train_fraction)), len(items) - 2)
        split = Split(
            *np.split(rng.permutation(items), [train, train + max(1, (len(items) - train) // 4)])
        )
        labels = Labels.of_classes(
            origin, self._classes(items), [str(c) for c in range(self.classes)]
        )
        features = self._features(rng.spawn(1)[0], items, self.width)
        pairs = round(self.nodes * self.degree / 2)
        if not self.typed:
            return RawGraph(
                origin, self.nodes, self._edges(rng, items, items, pairs), features, labels, split
            )
        narrow = -(-self.width // 2)
        parts = {
            "item": NodePart(len(items), self.width, features),
            "user": NodePart(users, narrow, self._features(rng.spawn(1)[0], others[0], narrow)),
            "tag": NodePart(tags),
        }
        links = [
            EdgePart(
                "user",
                "rates",
                "item",
                self._edges(rng.spawn(1)[0], others[0], items, pairs - pairs // 4),
            ),
            EdgePart(
                "tag", "marks", "item", self._edges(rng.spawn(1)[0], others[1], items, pairs // 4)
            ),
        ]
        return typed_graph(origin, parts, links, "item", labels, split, directed=False)

    def _classes(self, ids: np.ndarray) -> np.ndarray:
        classes = np.empty_like(ids)
        classes[ids] = np.arange(len(ids), dtype=np.int32) % self.classes
        return classes

    def _edges(
        self, rng: np.random.Generator, ones: np.ndarray, others: np.ndarray, pairs: int
    ) -> Iterator[EdgeChunk]:
        communities = self.classes * max(
            1, min(len(ones), len(others)) // (COMMUNITY * self.classes)
        )
        for part in row_ranges(pairs, 1):
            one, other = (_ranks(rng, len(ids), part.stop - part.start) for ids in (ones, others))
            fellow = other - other % communities + one % communities
            inside = (rng.random(len(one), np.float32) < self.homophily) & (fellow < len(others))
            yield EdgeChunk(ones.take(one), others.take(np.where(inside, fellow, other)))

    def _features(
        self, rng: np.random.Generator, ids: np.ndarray, width: int
    ) -> Iterator[np.ndarray]:
        centres = rng.standard_normal((self.classes, width), np.float32) / width**0.5
        classes = self._classes(ids)
        for rows in row_ranges(len(ids), width):
            signal = centres[classes[rows]]
            yield signal + rng.standard_normal(signal.shape, np.float32)


def _ranks(rng: np.random.Generator, nodes: int, count: int) -> np.ndarray:
    points = rng.uniform(DAMPING ** (1 - SKEW), (nodes + DAMPING) ** (1 - SKEW), count)
    return (points ** (1 / (1 - SKEW)) - DAMPING).astype(np.int32).clip(0, nodes - 1)


@dataclass
class Karate(Source):
    """34 members, labelled by the club that each joined. A member's features are one-hot."""

    def read(self) -> RawGraph:
        import networkx

        club = networkx.karate_club_graph()
        origin = "dataset=karate"
        labels = Labels.of_array(origin, np.array([club.nodes[member]["club"] for member in club]))
        return RawGraph(
            origin, len(club), edge_chunks(*np.array(club.edges).T), [np.eye(len(club))], labels
        )
