"""The graph of meta-path neighbours: the labelled nodes, with a relation for each path."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.core.schema import Relation, Types
from gnnscale.errors import UserError
from gnnscale.runtime.console import track
from gnnscale.store.adjacency import read_adjacency, write_adjacency
from gnnscale.store.cache import derived
from gnnscale.store.source import CHUNK, EdgeChunk

# For each hop away from the labelled node, the relations whose edges may be followed back.
MetaPath = list[list[int]]


def parse(types: Types, text: str) -> MetaPath:
    """`movie-actor-movie`, where a relation's name may stand between two types to single it out."""
    words = str(text).split("-")
    here = types.labelled
    named = None
    path: MetaPath = []
    labelled = types.names[types.labelled]
    for word in words:
        if word not in types.names and word not in [relation.name for relation in types.relations]:
            raise UserError(
                f"The meta-path {text} names '{word}', which is not a type. The types are "
                f"{', '.join(types.names)}."
            )
    if len(words) < 2 or words[0] != labelled or words[-1] != labelled:
        raise UserError(
            f"The meta-path {text} must start and end with {labelled}, the labelled type."
        )
    # Messages run along the path, and edges are stored by destination.
    for word in reversed(words[:-1]):
        if word not in types.names:
            named = word
            continue
        there = types.names.index(word)
        hop = [
            r
            for r, (source, name, to) in enumerate(types.relations)
            if (source, to) == (there, here) and named in (None, name)
        ]
        if not hop:
            raise UserError(
                f"The meta-path {text} does not chain: no {named or 'relation'} leads from {word} "
                f"to {types.names[here]}. The relations are "
                f"{', '.join(map(types.title, types.relations))}."
            )
        path = [*path, hop]
        here = there
        named = None
    return path


def short_paths(types: Types) -> list[str]:
    """The paths of one hop, or of two through another type, that return to the labelled type."""
    links = {(r.source, r.destination) for r in types.relations}
    home = types.labelled
    paths = [[home, home]] if (home, home) in links else []
    paths += [
        [home, kind, home]
        for kind in range(len(types.names))
        if kind != home and {(home, kind), (kind, home)} <= links
    ]
    if not paths:
        raise UserError(
            f"No short meta-path returns to {types.names[home]}. Name some in model.metapaths."
        )
    return ["-".join(types.names[kind] for kind in path) for path in paths]


@dataclass(frozen=True)
class MetaPaths:
    """Node ids stay as they are. A node keeps at most `most` neighbours a path."""

    names: tuple[str, ...]
    most: int

    def __call__(self, data: Dataset) -> Dataset:
        types = data.graph.types
        assert types is not None
        home = types.labelled
        joined = replace(types, relations=[Relation(home, name, home) for name in self.names])

        def build(folder: Path) -> None:
            edges = self._edges(data.graph, types)
            write_adjacency(folder, edges, data.graph.nodes, len(self.names))

        folder = derived(data.folder, self, "Finding meta-path neighbours", build)
        return replace(data, graph=read_adjacency(folder, False, joined), folder=folder)

    def _edges(self, graph: Graph, types: Types) -> Iterator[EdgeChunk]:
        paths = [parse(types, name) for name in self.names]
        labelled = torch.arange(types.labelled_nodes.start, types.labelled_nodes.stop)
        for nodes in track(labelled.split(CHUNK // self.most + 1), "Following meta-paths"):
            for number, path in enumerate(paths):
                pairs = nodes << 32 | nodes  # where a walk began, and where it is
                for hop, relations in enumerate(path):
                    pairs = _step(graph, pairs, relations, self.most, ops.Key.of(number, hop))
                yield EdgeChunk(pairs.int().numpy(), (pairs >> 32).numpy(), relation=number)


def _step(graph: Graph, pairs: Tensor, relations: list[int], most: int, key: ops.Key) -> Tensor:
    """Follow every edge, or for an origin with more than `most`, one from each of `most` even
    shares.
    """
    assert graph.relation_indptr is not None and graph.types is not None
    rows = (
        (pairs & 0xFFFFFFFF).unsqueeze(1) * len(graph.types.relations) + torch.tensor(relations)
    ).flatten()
    ends = (graph.relation_indptr[rows + 1] - graph.relation_indptr[rows]).cumsum(0)
    origins, counts = (pairs >> 32).unique_consecutive(return_counts=True)
    origin_ends = ends[counts.cumsum(0) * len(relations) - 1]
    totals = origin_ends.diff(prepend=ends.new_zeros(1))
    draws = totals.clamp(max=most)
    owner = torch.repeat_interleave(draws)
    turn = torch.arange(len(owner)) - (draws.cumsum(0) - draws)[owner]
    shift = (ops.uniform(key, origins.int()).double() * totals).long()
    picks = (origin_ends - totals)[owner] + (turn * totals[owner] + shift[owner]) // draws[owner]
    row = torch.searchsorted(ends, picks, right=True)
    return ops.ascending(
        origins[owner] << 32
        | graph.indices[graph.relation_indptr[rows[row] + 1] - ends[row] + picks]
    )
