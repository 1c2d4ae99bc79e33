"""Features that are mostly zeros."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gnnscale.core.graph import Graph


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix as a graph: row v has an edge from each column that is not zero, of that weight.

    It answers as a tensor does for its shape and its place.
    """

    entries: Graph
    width: int

    dtype = torch.float32
    requires_grad = False

    @classmethod
    def of(cls, indptr: Tensor, columns: Tensor, values: Tensor | None, width: int) -> "SparseRows":
        return cls(Graph(indptr, columns, False, values), width)

    def __len__(self) -> int:
        return self.entries.nodes

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def device(self) -> torch.device:
        return self.entries.indptr.device

    @property
    def values(self) -> Tensor:
        assert self.entries.weight is not None
        return self.entries.weight

    @property
    def nbytes(self) -> int:
        return self.entries.indptr.nbytes + 2 * self.values.nbytes

    def with_values(self, values: Tensor) -> "SparseRows":
        return replace(self, entries=replace(self.entries, weight=values))

    def split(self, rows: int) -> list["SparseRows"]:
        indptr = self.entries.indptr
        parts = []
        for first in range(0, len(self), rows):
            offsets = indptr[first : first + rows + 1]
            span = slice(int(offsets[0]), int(offsets[-1]))
            columns = self.entries.indices[span]
            parts.append(self.of(offsets - span.start, columns, self.values[span], self.width))
        return parts

    def to_dense(self) -> Tensor:
        rows = torch.repeat_interleave(self.entries.indptr.diff())
        return torch.zeros(self.shape).index_put_((rows, self.entries.indices), self.values)
