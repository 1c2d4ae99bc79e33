"""The graph of meta-path neighbours: the labelled nodes, with a relation for each path."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.cache import cached_folder
from gnnscale.console import track
from gnnscale.data.adjacency import read_adjacency, write_adjacency
from gnnscale.data.source import CHUNK, EdgeChunk
from gnnscale.errors import UserError
from gnnscale.graph import Dataset, Graph, Relation, Types

# For each hop away from the labelled node, the relations whose edges may be followed back.
MetaPath = list[list[int]]


def parse(types: Types, text: str) -> MetaPath:
    """`movie-actor-movie`, where a relation's name may stand between two types to single it out."""
    words, here, named = str(text).split("-"), types.labelled, None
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
        path, here, named = [*path, hop], there, None
    return path


def short_paths(types: Types) -> list[str]:
    """The paths of one hop, or of two through another type, that return to the labelled type."""
    links, home = {(r.source, r.destination) for r in types.relations}, types.labelled
    found = [[home, home]] * ((home, home) in links)
    found += [
        [home, kind, home]
        for kind in range(len(types.names))
        if kind != home and {(home, kind), (kind, home)} <= links
    ]
    if not found:
        raise UserError(
            f"No short meta-path returns to {types.names[home]}. Name some in model.metapaths."
        )
    return ["-".join(types.names[kind] for kind in path) for path in found]


def metapath_graph(data: Dataset, names: list[str], most: int) -> Dataset:
    """Node ids stay as they are.

    A node keeps at most `most` neighbours a path, so the size is linear.
    """
    types = data.graph.types
    assert types is not None
    paths, home = [parse(types, name) for name in names], types.labelled
    joined = replace(types, relations=[Relation(home, name, home) for name in names])

    def edges() -> Iterator[EdgeChunk]:
        labelled = torch.arange(*types.starts[home : home + 2])
        for nodes in track(labelled.split(CHUNK // most + 1), "Following meta-paths"):
            for number, path in enumerate(paths):
                pairs = nodes << 32 | nodes  # where a walk began, and where it is
                for hop, relations in enumerate(path):
                    pairs = _step(data.graph, pairs, relations, most, ops.Key.of(number, hop))
                yield EdgeChunk(pairs.int().numpy(), (pairs >> 32).numpy(), relation=number)

    def build(folder: Path) -> None:
        write_adjacency(folder, edges(), data.graph.nodes, len(paths))

    name = f"metapaths-{hashlib.sha256(repr((paths, most)).encode()).hexdigest()[:12]}"
    folder = cached_folder(data.folder, name, "Finding meta-path neighbours", build)
    return replace(data, graph=read_adjacency(folder, False, joined), folder=folder)


def _step(graph: Graph, pairs: Tensor, relations: list[int], most: int, key: ops.Key) -> Tensor:
    """Follow every edge, or for an origin with more than `most`, one from each of `most` even
    shares.
    """
    assert graph.slots is not None and graph.types is not None
    slots = (
        (pairs & 0xFFFFFFFF).unsqueeze(1) * len(graph.types.relations) + torch.tensor(relations)
    ).flatten()
    ends = (graph.slots[slots + 1] - graph.slots[slots]).cumsum(0)
    origins, counts = (pairs >> 32).unique_consecutive(return_counts=True)
    origin_ends = ends[counts.cumsum(0) * len(relations) - 1]
    totals = origin_ends.diff(prepend=ends.new_zeros(1))
    draws = totals.clamp(max=most)
    owner = torch.repeat_interleave(draws)
    turn = torch.arange(len(owner)) - (draws.cumsum(0) - draws)[owner]
    shift = (ops.uniform(key, origins.int()).double() * totals).long()
    picks = (origin_ends - totals)[owner] + (turn * totals[owner] + shift[owner]) // draws[owner]
    slot = torch.searchsorted(ends, picks, right=True)
    return ops.ascending(
        origins[owner] << 32 | graph.indices[graph.slots[slots[slot] + 1] - ends[slot] + picks]
    )
