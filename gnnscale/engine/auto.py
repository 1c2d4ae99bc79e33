"""Pick a sampler and a batch size that fit the memory.

Sizes are tried from small to large, and a step is only run once the one before it, or for the first
a cautious formula, says that it will fit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from gnnscale.graph import Dataset
from gnnscale.memory import MIB
from gnnscale.nn import Network
from gnnscale.sampling.cluster import PARTS_PER_BATCH
from gnnscale.sampling.subgraph import usual_size

SAFE_SHARE = 0.75  # of the free memory, since some batches are larger than the measured ones
SEEDS = (32, 64, 128, 256, 512, 1024)
FANOUT = 10

Setting = dict[str, Any]


@dataclass
class Chooser:
    network: Network
    data: Dataset
    free_bytes: int
    measure: Callable[[Setting], float]  # the working bytes of a few steps

    def choose(self) -> tuple[Setting, str]:
        """The sampler's name and keys, and the reason."""
        graph, labelled, room = self.data.graph, len(self.data.train), SAFE_SHARE * self.free_bytes
        degree, depth = graph.edges / graph.nodes, self.network.depth
        if (
            labelled <= SEEDS[-1]
            and graph.edges <= 2**21
            and self._estimate([graph.nodes] * depth, degree) < room
        ):
            return {
                "name": "full"
            }, f"the graph is small enough to be exact, and its {labelled:,} labels make one batch"
        fanout = min(FANOUT, 2 * degree)  # neighbours have more edges than the average node
        rows = [min(graph.nodes, SEEDS[0] * (1 + fanout) ** hop) for hop in reversed(range(depth))]
        if rows[0] < graph.nodes and self._estimate(rows, fanout) < room:
            found, sized = self._grow(
                [{"name": "neighbor", "batch_size": size, "fanouts": FANOUT} for size in SEEDS],
                room,
            )
            return found, f"neighbour sampling is unbiased and needs no preparation; {sized}"
        nodes = max(
            PARTS_PER_BATCH, min(usual_size(self.data), room / self._estimate([1] * depth, degree))
        )
        parts = max(1, min(graph.nodes // 4, round(PARTS_PER_BATCH * graph.nodes / nodes)))
        found, sized = self._grow(
            [{"name": "cluster", "parts": parts, "batch_size": size} for size in (1, 2, 4, 8)], room
        )
        return (
            found,
            f"even {SEEDS[0]} seeds would reach too many nodes in {depth} layers, while a "
            f"cluster's memory is linear in depth; {sized}",
        )

    def _grow(self, doubling: list[Setting], room: float) -> tuple[Setting, str]:
        for setting in doubling:
            used = self.measure(setting)
            if 2 * used > room:
                break
        took = (
            f"a batch of {setting['batch_size']} took {used / MIB:,.0f} of "
            f"{self.free_bytes / MIB:,.0f} MiB free"
        )
        return setting, took if setting is doubling[-1] else f"{took}, so twice that may not fit"

    def _estimate(self, rows: list[float], degree: float) -> float:
        """Bytes for a step whose layers compute so many rows, each with so many edges."""
        floats = 0.0
        for count, (inputs, outputs) in zip(rows, pairwise(self.network.widths), strict=True):
            per_edge = (
                6 * (inputs + outputs)
                if self.network.copies_edges
                else 3 * self.network.edge_floats
            )
            floats += count * (
                2 * inputs + (3 if self.network.plain else 8) * outputs + degree * per_edge
            )
        return 4 * floats
