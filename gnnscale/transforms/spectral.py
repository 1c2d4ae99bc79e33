"""A regularised spectral embedding (Qin and Rohe, 2013), in a few passes over the edges."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gnnscale.core.graph import Graph
from gnnscale.runtime.memory import Memory
from gnnscale.store.source import row_ranges
from gnnscale.store.spool import spooled_matrix
from gnnscale.transforms.propagation import spread

ITERATIONS = 24
SHIFT = 0.1  # of the eigenvalues, so that the positive ones come out first
KEPT = 128  # eigenvectors


def spectral_rows(graph: Graph, random: Tensor, memory: Memory) -> Iterator[Tensor]:
    """U Λ Uᵀ R, for the leading eigenpairs of T = S A S, where S = (D + the mean degree)^-1/2.

    Unlike U itself, that has no arbitrary signs or order, and so changes little as a graph grows.
    """
    degree = graph.weighted_degree.unsqueeze(1)
    scale = (degree + degree.mean().clamp(min=1e-9)).rsqrt()
    width = random.shape[1]

    def products(scaled: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Runs of rows of a matrix Q, which is given as S Q, and of T Q."""
        done = 0
        for sums in spread(graph, scaled, "sum", memory):
            rows = slice(done, done + len(sums))
            done = rows.stop
            yield rows, scaled[rows] / scale[rows], sums * scale[rows]

    def iterated(scaled: Tensor, whitening: Tensor) -> Iterator[Tensor]:
        gram.zero_()
        for rows, basis, product in products(scaled):
            basis = product.add_(basis, alpha=SHIFT) @ whitening
            gram.add_(basis.T @ basis)
            yield basis * scale[rows]

    parts = list(row_ranges(graph.nodes, width))
    scaled = spooled_matrix((random[rows] * scale[rows] for rows in parts), width)
    gram = torch.eye(width, dtype=torch.float64)
    for _ in range(ITERATIONS):
        scaled = spooled_matrix(iterated(scaled, _whitening(gram)), width)

    whitening = _whitening(gram)
    projected = torch.zeros(width, width)
    overlap = torch.zeros(width, width)
    for rows, basis, product in products(scaled):
        projected += basis.T @ product
        overlap += basis.T @ random[rows]
    values, vectors = torch.linalg.eigh(whitening.T @ (projected + projected.T) @ whitening)
    leading = whitening @ vectors[:, -KEPT:]
    mapping = (leading * values[-KEPT:].clamp(min=0)) @ leading.T @ overlap
    return (scaled[rows] @ mapping * (degree[rows] > 0) for rows in parts)


def _whitening(gram: Tensor) -> Tensor:
    """Makes the columns orthonormal, but for those that a small graph has no room for."""
    values, vectors = torch.linalg.eigh(gram)
    return (vectors * values.rsqrt().where(values > 1e-6 * values[-1], 0)).float()
