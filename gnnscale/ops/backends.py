"""What a device's kernels must do, and which kernels serve a tensor."""

import functools
from typing import Protocol, cast

import torch
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.core.sparse import SparseRows
from gnnscale.ops.forms import (
    Attention,
    Edges,
    Epilogue,
    EpilogueTrace,
    Finish,
    Messages,
    Mixing,
    Transformed,
    Transposed,
)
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
        dtype: torch.dtype = torch.float32,
        out: Tensor | None = None,
    ) -> Transformed:
        """Apply `mixing` to the masked table, and multiply those rows as `Transformed` says.

        Products are taken for each of `groups` groups of columns; `weight` is (groups, in, out).
        On a CPU the table, the operand and the result, whose `dtype` that is, may be bfloat16.
        A backend may put the result in `out`.
        """

    def column_sums(self, matrix: Tensor, mask: Tensor | None, /) -> Tensor:
        """The sum of the masked matrix's rows."""

    def attend(self, work: Attention, /) -> tuple[Tensor, Tensor]:
        """Each destination's sums, heads side by side; and the shares, for the backward pass."""

    def attend_backward(
        self, work: Attention, back: Transposed | None, shares: Tensor, grad: Tensor, /
    ) -> tuple[Tensor | None, Tensor, Tensor, Tensor]:
        """Gradients for the table (if `back` is given), the vectors, the queries and the bias."""

    def sum_messages(self, work: Messages, /) -> Tensor: ...

    def sum_messages_backward(
        self, work: Messages, back: Transposed, grad: Tensor, /
    ) -> tuple[Tensor, Tensor]:
        """Gradients for the table and the edges' map."""

    def maximum(self, indptr: Tensor, sources: Tensor, table: Tensor, /) -> tuple[Tensor, Tensor]:
        """The maxima, zero where there are no edges, and the table row that gave each."""


class CpuBackend(Backend, Protocol):
    """What a CPU fuses, and a GPU, whose memory is fast, leaves to torch or does densely."""

    def epilogue(
        self, work: Epilogue, finish: Finish, rows: Tensor, carried: Tensor, is_traced: bool, /
    ) -> EpilogueTrace:
        """Change `rows` in place, and fill `carried`."""

    def epilogue_backward(
        self,
        work: Epilogue,
        trace: EpilogueTrace,
        grad: Tensor,
        to_carried: Tensor,
        to_residual: Tensor,
        scale: float,
        /,
    ) -> Tensor:
        """Change `grad` in place and fill `to_residual`. Return the norm's two gradients."""

    def column_moments(self, rows: Tensor, /) -> tuple[Tensor, Tensor]:
        """Each column's mean and variance."""

    def correlate_mixed(
        self,
        mixing: Mixing,
        table: Tensor,
        operand_mixing: Mixing,
        operand: Tensor,
        mask: Tensor | None,
        precision: Precision,
        /,
    ) -> Transformed:
        """The `sums` of `transform`, for an operand that is mixed a tile at a time, then masked."""

    def drop_entries(self, table: SparseRows, finish: Finish, /) -> Tensor:
        """The table's values after the finish's dropout."""

    def multiply_entries(self, table: SparseRows, rows: Tensor, weight: Tensor, /) -> Tensor:
        """`table[rows] @ weight`."""

    def correlate_entries(self, table: SparseRows, rows: Tensor, operand: Tensor, /) -> Tensor:
        """`table[rows].T @ operand`."""


def backend(tensor: Tensor) -> Backend:
    return cpu_backend() if tensor.is_cpu else cuda_backend()


def fusing_backend(tensor: Tensor) -> CpuBackend | None:
    kernels = backend(tensor)
    return cast(CpuBackend, kernels) if hasattr(kernels, "epilogue") else None


@functools.cache
def cpu_backend() -> CpuBackend:
    from gnnscale.ops import cpu

    return cpu


@functools.cache
def cuda_backend() -> Backend:
    from gnnscale.ops import cuda

    return cuda
