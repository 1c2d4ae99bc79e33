"""Pick a sampler and a batch size that fit the memory.

Sizes are tried from small to large, and a step is only run once the one before it, or for the first
a cautious formula, says that it will fit.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gnnscale.core.disk import DiskRows
from gnnscale.nn import Network
from gnnscale.runtime.resident import MIB
from gnnscale.sampling import Unlabelled
from gnnscale.sampling.cluster import parts_per_batch
from gnnscale.sampling.subgraph import usual_size

SAFE_SHARE = 0.75  # of the free memory, since some batches are larger than the measured ones
SEEDS = (32, 64, 128, 256, 512, 1024)
GRAPHS = (1, 2, 4, 8, 16, 32, 64)
FANOUT = 10
MOST_FULL_EDGES = 2**21


class Setting(NamedTuple):
    candidate: str  # a key of `sampler.candidates`
    options: dict[str, int]


@dataclass
class Chooser:
    network: Network
    data: Unlabelled
    free_bytes: int
    measure: Callable[[Setting], float]  # the working bytes of a few steps

    def choose(self) -> tuple[Setting, str]:
        """The setting, and the reason for it."""
        return (
            self._timed() or self._graphs() or self._full() or self._neighbor() or self._cluster()
        )

    @property
    def room(self) -> float:
        return SAFE_SHARE * self.free_bytes

    @property
    def degree(self) -> float:
        return self.data.graph.edges / self.data.graph.nodes

    def _timed(self) -> tuple[Setting, str] | None:
        if not self.data.graph.clock:
            return None
        setting, sized = self._grow(_neighbor_sizes())
        return setting, f"only neighbour sampling keeps to the times; {sized}"

    def _graphs(self) -> tuple[Setting, str] | None:
        if not self.data.is_collection:
            return None
        setting, sized = self._grow([Setting("full", {"batch_size": size}) for size in GRAPHS])
        return setting, f"a batch of whole graphs is exact; {sized}"

    def _full(self) -> tuple[Setting, str] | None:
        graph = self.data.graph
        labels = self.data.examples
        rows = [graph.nodes] * self.network.encoder.depth
        is_in_memory = not isinstance(self.data.table, DiskRows)
        is_small = labels <= SEEDS[-1] and graph.edges <= MOST_FULL_EDGES and is_in_memory
        if not is_small or step_bytes(self.network, rows, self.degree) >= self.room:
            return None
        reason = f"the graph is small enough to be exact, and its {labels:,} labels make one batch"
        return Setting("full", {}), reason

    def _neighbor(self) -> tuple[Setting, str] | None:
        nodes = self.data.graph.nodes
        fanout = min(FANOUT, 2 * self.degree)  # neighbours have more edges than the average node
        hops = reversed(range(self.network.encoder.depth))
        rows = [min(nodes, SEEDS[0] * (1 + fanout) ** hop) for hop in hops]
        if rows[0] >= nodes or step_bytes(self.network, rows, fanout) >= self.room:
            return None
        setting, sized = self._grow(_neighbor_sizes())
        reason = "neighbour sampling is unbiased and needs no preparation"
        if isinstance(table := self.data.table, DiskRows):
            read = rows[0] * (1 + fanout) * self.data.examples / SEEDS[0] * table.row_bytes
            reason += (
                ", nor a second copy of the features, which stay on the disk and are swept at "
                f"most {math.ceil(read / table.room):,} times an epoch"
            )
        return setting, f"{reason}; {sized}"

    def _cluster(self) -> tuple[Setting, str]:
        nodes = self.data.graph.nodes
        depth = self.network.encoder.depth
        fitting = self.room / step_bytes(self.network, [1] * depth, self.degree)
        steps = math.ceil(nodes / max(8, min(usual_size(self.data), fitting)))
        parts = max(1, min(nodes // 4, steps * parts_per_batch(steps)))
        sizes = dict.fromkeys(-(-parts // (steps * share)) for share in (8, 4, 2, 1))
        setting, sized = self._grow(
            [Setting("cluster", {"parts": parts, "batch_size": size}) for size in sizes]
        )
        reason = (
            f"even {SEEDS[0]} seeds would reach too many nodes in {depth} layers, while a "
            f"cluster's memory is linear in depth; {sized}"
        )
        return setting, reason

    def _grow(self, doubling: list[Setting]) -> tuple[Setting, str]:
        for setting in doubling:
            used = self.measure(setting)
            if 2 * used > self.room:
                break
        took = (
            f"a batch of {setting.options['batch_size']} took {used / MIB:,.0f} of "
            f"{self.free_bytes / MIB:,.0f} MiB free"
        )
        return setting, took if setting is doubling[-1] else f"{took}, so twice that may not fit"


def _neighbor_sizes() -> list[Setting]:
    return [Setting("neighbor", {"batch_size": size, "fanouts": FANOUT}) for size in SEEDS]


def step_bytes(network: Network, rows: Sequence[float], degree: float) -> float:
    """A cautious estimate for a step whose layers compute so many rows, each with so many edges."""
    encoder = network.encoder
    sources = rows[0] * (1 + degree) if rows[0] > rows[-1] else rows[0]
    floats = 3.0 * sources * encoder.widths[0] if network.inputs.makes_rows else 0.0
    for count, (inputs, outputs) in zip(rows, pairwise(encoder.widths), strict=True):
        per_edge = 6 * (inputs + outputs) if network.copies_edges else 3 * network.edge_floats
        per_row = 2 * inputs + (3 if encoder.is_fusable else 8) * outputs
        floats += count * (per_row + degree * per_edge)
    return 4 * floats
