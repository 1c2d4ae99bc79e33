"""What a device's kernels must do, and which kernels serve a tensor."""

import functools
from typing import Protocol

from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.ops.forms import Attention, Edges, Finish, Mixing, Transformed, Transposed
from gnnscale.ops.keys import Key
from gnnscale.ops.precision import Precision


class Backend(Protocol):
    """A package of kernels. `edges.py` says what the sampling ones return."""

    def sample_edges(
        self, graph: Graph, nodes: Tensor, fanout: int, key: Key | None, positions: bool, /
    ) -> Edges:
        """Without a key, every edge."""

    def thin_edges(
        self, graph: Graph, nodes: Tensor, fanout: int, key: Key, positions: bool, /
    ) -> Edges: ...

    def edges_between(
        self, graph: Graph, nodes: Tensor, sources: Tensor, positions: bool, /
    ) -> Edges: ...

    def induce_scopes(self, graph: Graph, starts: Tensor, members: Tensor, /) -> Edges: ...

    def tally(self, graph: Graph, nodes: Tensor, values: Tensor, /) -> tuple[Tensor, Tensor]: ...

    def walk(self, graph: Graph, roots: Tensor, length: int, key: Key, /) -> Tensor: ...

    def uniform(self, key: Key, ids: Tensor, /) -> Tensor: ...

    def integers(self, key: Key, count: int, /) -> Tensor: ...

    def ascending(self, values: Tensor, /) -> Tensor: ...

    def relabel(
        self, known: Tensor, ids: Tensor, bound: int, padded: bool, /
    ) -> tuple[Tensor, Tensor]: ...

    def transpose(
        self, indptr: Tensor, sources: Tensor, table_rows: int, with_order: bool, /
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The first three fields of a `Transposed`."""

    def transform(
        self,
        mixing: Mixing,
        table: Tensor,
        finish: Finish | None,
        precision: Precision,
        *,
        weight: Tensor | None = None,
        table_mask: Tensor | None = None,
        operand: Tensor | None = None,
        operand_mask: Tensor | None = None,
        groups: int = 1,
        keep_mask: bool = False,
    ) -> Transformed:
        """Apply `mixing` to the masked table, and multiply those rows as `Transformed` says.

        Products are taken for each of `groups` groups of columns; `weight` is (groups, in, out).
        """

    def column_sums(self, matrix: Tensor, mask: Tensor | None, /) -> Tensor:
        """The sum of the masked matrix's rows."""

    def attend(self, work: Attention, /) -> tuple[Tensor, Tensor]:
        """Each destination's sums, heads side by side; and the shares, for the backward pass."""

    def attend_backward(
        self, work: Attention, back: Transposed | None, shares: Tensor, grad: Tensor, /
    ) -> tuple[Tensor | None, Tensor, Tensor]:
        """Gradients for the table (if `back` is given), the two vectors, and the queries."""

    def maximum(self, indptr: Tensor, sources: Tensor, table: Tensor, /) -> tuple[Tensor, Tensor]:
        """The maxima, zero where there are no edges, and the table row that gave each."""


def backend(tensor: Tensor) -> Backend:
    return cpu_backend() if tensor.is_cpu else cuda_backend()


@functools.cache
def cpu_backend() -> Backend:
    from gnnscale.ops import cpu

    return cpu


@functools.cache
def cuda_backend() -> Backend:
    from gnnscale.ops import cuda

    return cuda
