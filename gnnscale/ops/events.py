"""What came before a time. These run on the host, and find it by bisection."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.ops.keys import Key


class Earlier(NamedTuple):
    """Some of the edges that each of a list of rows had before its time, oldest first."""

    indptr: Tensor
    sources: Tensor
    positions: Tensor
    age: Tensor  # in periods
    counts: Tensor  # of all that each row had

    def per_edge(self, values: Tensor) -> Tensor:
        return values.repeat_interleave(self.indptr.diff(), output_size=len(self.sources))


def _kernels() -> Any:
    from gnnscale.ops.cpu import events

    return events


def _events(graph: Graph) -> Any:
    assert graph.clock is not None
    indptr = graph.indptr if graph.types is None else graph.relation_indptr
    period = torch.tensor([graph.clock.period], dtype=torch.float64)
    return _kernels().Events(indptr, graph.indices, graph.clock.edges, period)


def count_before(graph: Graph, rows: Tensor, time: Tensor) -> Tensor:
    """In a typed graph, a row is of a node and a relation."""
    counts = torch.empty(len(rows), dtype=torch.int64)
    _kernels().count_before(_events(graph), rows.contiguous(), time.contiguous(), counts)
    return counts


def earlier_edges(
    graph: Graph,
    rows: Tensor,
    time: Tensor,
    most: Tensor | int | None = None,
    spread: bool = False,
    key: Key | None = None,
) -> Earlier:
    """At `most` so many of each row: the latest, or `spread` evenly over all the earlier ones."""
    rows = rows.contiguous()
    time = time.contiguous()
    counts = count_before(graph, rows, time)
    indptr = counts.new_zeros(len(rows) + 1)
    torch.cumsum(counts if most is None else counts.clamp(max=most), 0, out=indptr[1:])
    arrays = (
        torch.empty(int(indptr[-1]), dtype=kind) for kind in (torch.int32, torch.int64, torch.float)
    )
    taken = _kernels().Taken(indptr, *arrays)
    _kernels().take(_events(graph), rows, time, counts, spread, int(key or 0), taken)
    return Earlier._make((*taken, counts))


def ages_back(graph: Graph, rows: Tensor, time: Tensor, steps: list[int]) -> Tensor:
    """The counts of earlier edges, then a line of ages for each number of steps back among them."""
    out = torch.empty(1 + len(steps), len(rows))
    back = torch.tensor(steps, dtype=torch.int32)
    _kernels().ages_back(_events(graph), rows.contiguous(), time.contiguous(), back, out)
    return out


def claim_places(cursor: Tensor, rows: Tensor) -> Tensor:
    """`cursor[row]`, for each of the rows in turn, which moves it on by one."""
    out = torch.empty(len(rows), dtype=torch.int64)
    _kernels().claim(cursor, rows.contiguous(), out)
    return out
