"""Kernels that renumber and regroup edges."""

import threading

import numpy as np
import torch
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.ops.arrays import Floats, Ids, Offsets
from gnnscale.ops.cpu.jit import kernel
from gnnscale.ops.cpu.simd import element, prefetch

AHEAD = 32  # how many ids ahead their slots are fetched


class _Slots(threading.local):
    """One for each node, all -1 between calls. Kept, since filling costs a pass over the graph."""

    slots = torch.empty(0, dtype=torch.int32)

    def __call__(self, nodes: int) -> Tensor:
        if len(self.slots) < nodes:
            self.slots = torch.full((nodes,), -1, dtype=torch.int32)
        return self.slots


_slots_for = _Slots()


@kernel
def _relabel(slots: Ids, known: Ids, ids: Ids, distinct: Ids, local: Ids) -> int:
    for count, u in enumerate(known):
        slots[u] = count
        distinct[count] = u
    count = len(known)
    for e, u in enumerate(ids):
        prefetch(slots, element(ids, min(e + AHEAD, len(ids) - 1)))
        slot = element(slots, u)  # no branch below: new and known ids alternate at random
        distinct[count] = u
        local[e] = slots[u] = count if slot < 0 else slot
        count += slot < 0
    for u in distinct[:count]:
        slots[u] = -1
    return count


def relabel(known: Tensor, ids: Tensor, bound: int, padded: bool) -> tuple[Tensor, Tensor]:
    assert not padded, "only a GPU replays a step"
    distinct = torch.empty(len(known) + min(len(ids), bound) + 1, dtype=torch.int32)
    local = torch.empty_like(ids)
    return distinct[: _relabel(_slots_for(bound), known, ids, distinct, local)], local


def ascending(values: Tensor) -> Tensor:
    # NumPy's sort is vectorised, and several times as fast as torch's.
    return torch.from_numpy(np.sort(values.numpy())).unique_consecutive()


@kernel
def _tally(
    slots: Ids, indptr: Offsets, indices: Ids, nodes: Ids, values: Floats, found: Ids, sums: Floats
) -> int:
    count = 0
    for i, v in enumerate(nodes):
        prefetch(indices, indptr[nodes[min(i + 2, len(nodes) - 1)]])
        for u in indices[indptr[v] : indptr[v + 1]]:
            slot = element(slots, u)
            found[count] = u
            slots[u] = at = count if slot < 0 else slot
            sums[at] += values[i]
            count += slot < 0
    for u in found[:count]:
        slots[u] = -1
    return count


def tally(graph: Graph, nodes: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    most = min(int(graph.degree[nodes].sum(dtype=torch.float64)), graph.nodes) + 1
    found = torch.empty(most, dtype=torch.int32)
    sums = torch.zeros(most)
    count = _tally(_slots_for(graph.nodes), graph.indptr, graph.indices, nodes, values, found, sums)
    return found[:count], sums[:count]


@kernel
def _transpose(indptr: Offsets, sources: Ids, ptr: Offsets, rows: Ids, order: Offsets) -> None:
    # ptr[u + 2] counts, then ptr[u + 1] is u's cursor, which ends as the start of u + 1.
    for u in sources:
        ptr[u + 2] += 1
    for u in range(2, len(ptr)):
        ptr[u] += ptr[u - 1]
    for v in range(len(indptr) - 1):
        for e in range(indptr[v], indptr[v + 1]):
            to = ptr[sources[e] + 1]
            ptr[sources[e] + 1] = to + 1
            rows[to] = v
            if len(order):
                order[to] = e


def transpose(
    indptr: Tensor, sources: Tensor, table_rows: int, with_order: bool
) -> tuple[Tensor, Tensor, Tensor]:
    ptr = torch.zeros(table_rows + 2, dtype=torch.int64)
    rows = torch.empty_like(sources)
    order = torch.empty(len(sources) * with_order, dtype=torch.int64)
    _transpose(indptr, sources, ptr, rows, order)
    return ptr[:-1], rows, order
