"""The non-edges that held-out edges are compared with."""

from pathlib import Path

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset
from gnnscale.core.links import TEST, VAL, Links
from gnnscale.errors import UserError
from gnnscale.transforms.holdout import TOO_DENSE

MOST_ROUNDS = 50


def are_edges(links: Links, pairs: Tensor) -> Tensor:
    """In any split."""
    sources, targets = pairs.T
    carry_messages = ops.find_edges(*links.targets_of(sources), targets) >= 0
    return carry_messages | (ops.find_edges(links.apart, sources, targets) >= 0)


def drawn_negatives(links: Links, count: int, seed: int) -> Tensor:
    """Evenly among the pairs that no known edge joins."""
    generator = torch.Generator().manual_seed(seed)
    found = torch.empty(0, 2, dtype=torch.int32)
    for _ in range(MOST_ROUNDS):
        ends = [
            torch.randint(nodes.start, nodes.stop, (count + 100,), generator=generator)
            for nodes in (links.sources, links.targets)
        ]
        pairs = torch.stack(ends, 1).int()
        found = torch.cat([found, pairs[~are_edges(links, pairs) & (ends[0] != ends[1])]])
        if len(found) >= count:
            return found[:count]
    raise UserError(TOO_DENSE)


def given_negatives(path: Path, data: Dataset) -> dict[int, Tensor]:
    from gnnscale.readers.tables.pairs import PairTable  # it loads Arrow

    assert data.links is not None
    table = PairTable(path, data, "task.negatives")
    if (is_edge := are_edges(data.links, table.pairs)).any():
        raise table.error(
            int(is_edge.nonzero()[0]),
            f"which is an edge of the graph, as {int(is_edge.sum()):,} of these negatives are. "
            "Remove them.",
        )
    parts = table.parts()
    for name in ("val", "test"):
        if not len(parts[name]):
            raise UserError(f"{path} has no negatives whose split is {name}. Add some.")
    return {VAL: table.pairs[parts["val"]], TEST: table.pairs[parts["test"]]}
