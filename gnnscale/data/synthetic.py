"""Graphs that need no files: a generated one of any size, and Zachary's karate club."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gnnscale.data.source import CHUNK, EdgeChunk, RawGraph, Source, Split, edge_chunks

COMMUNITY = 1000  # nodes, roughly; all of one class
SKEW = 0.7  # the node of rank r has an expected degree that goes as (r + DAMPING) ** -SKEW
DAMPING = 10


@dataclass
class Synthetic(Source):
    """Power-law degrees, and communities whose class shows only faintly in each node's features.

    Aggregating over neighbours therefore helps, and a model that does it wrong loses accuracy.
    """

    nodes: int = 20_000
    degree: float = 20
    features: int = 64
    classes: int = 10
    homophily: float = 0.6
    train_fraction: float = 0.2
    seed: int = 0

    def read(self) -> RawGraph:
        rng = np.random.default_rng(self.seed)
        name = rng.permutation(np.arange(self.nodes, dtype=np.int32))  # so that ids tell nothing
        labels = np.empty(self.nodes, np.int32)
        labels[name] = np.arange(self.nodes, dtype=np.int32) % self.classes
        train = min(max(1, round(self.nodes * self.train_fraction)), self.nodes - 2)
        val = max(1, (self.nodes - train) // 4)
        split = Split(*np.split(rng.permutation(name), [train, train + val]))
        edge_rng, feature_rng = rng.spawn(2)
        edges, features = self._edges(edge_rng, name), self._features(feature_rng, labels)
        return RawGraph("dataset=synthetic", self.nodes, edges, features, labels, split)

    def _edges(self, rng: np.random.Generator, name: np.ndarray) -> Iterator[EdgeChunk]:
        communities = self.classes * max(1, self.nodes // (COMMUNITY * self.classes))
        low, high = DAMPING ** (1 - SKEW), (self.nodes + DAMPING) ** (1 - SKEW)
        pairs = round(self.nodes * self.degree / 2)
        for start in range(0, pairs, CHUNK):
            count = min(CHUNK, pairs - start)
            ranks = rng.uniform(low, high, (2, count)) ** (1 / (1 - SKEW)) - DAMPING
            one, other = ranks.astype(np.int32).clip(0, self.nodes - 1)
            fellow = other - other % communities + one % communities
            inside = (rng.random(count, np.float32) < self.homophily) & (fellow < self.nodes)
            yield EdgeChunk(name[one], name[np.where(inside, fellow, other)])

    def _features(self, rng: np.random.Generator, labels: np.ndarray) -> Iterator[np.ndarray]:
        centres = (
            rng.standard_normal((self.classes, self.features), np.float32) / self.features**0.5
        )
        rows = CHUNK // self.features + 1
        for start in range(0, self.nodes, rows):
            signal = centres[labels[start : start + rows]]
            yield signal + rng.standard_normal(signal.shape, np.float32)


@dataclass
class Karate(Source):
    """34 members, labelled by the club that each joined. A member's features are one-hot."""

    def read(self) -> RawGraph:
        import networkx

        club = networkx.karate_club_graph()
        names, labels = np.unique(
            [club.nodes[member]["club"] for member in club], return_inverse=True
        )
        edges = edge_chunks(*np.array(club.edges).T)
        return RawGraph(
            "dataset=karate",
            len(club),
            edges,
            [np.eye(len(club))],
            labels,
            class_names=names.tolist(),
        )
