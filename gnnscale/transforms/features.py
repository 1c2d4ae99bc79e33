"""Copies of the features in another form."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gnnscale.core.disk import DiskRows
from gnnscale.core.sparse import SparseRows
from gnnscale.core.table import Table
from gnnscale.store.arrays import map_array, write_array
from gnnscale.store.cache import derived
from gnnscale.store.features import dense_chunks


@dataclass(frozen=True)
class Copy:
    dtype: torch.dtype

    def __call__(self, features: Table, folder: Path | None) -> Tensor:
        # NumPy has no bfloat16, so the file holds its bits.
        bits = torch.float32 if self.dtype == torch.float32 else torch.uint16

        def build(folder: Path) -> None:
            chunks = (chunk.to(self.dtype).view(bits) for chunk in dense_chunks(features))
            stored = np.float32 if bits == torch.float32 else np.uint16
            write_array(folder / "features.npy", chunks, stored, features.shape[1])

        name = str(self.dtype).removeprefix("torch.")
        folder = derived(folder, self, f"Copying the features as dense {name}", build)
        return map_array(folder / "features.npy").view(self.dtype)


def dense_features(features: Table, folder: Path | None) -> Tensor:
    """For whatever cannot read sparse rows. `folder` is that of the graph's cache."""
    if isinstance(features, SparseRows):
        return Copy(torch.float32)(features, folder)
    return features.mapped if isinstance(features, DiskRows) else features


def readable_features(features: Table, folder: Path | None, dtype: torch.dtype) -> Table:
    """For layers that read sparse rows, or dense ones of that type."""
    if isinstance(features, SparseRows) or dtype == torch.float32:
        return features
    return Copy(dtype)(features, folder)
