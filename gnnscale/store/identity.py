"""A word for each example, by which a run knows those that it was given in any later graph."""

import numpy as np
import torch

from gnnscale.core.dataset import Dataset
from gnnscale.store.arrays import map_array
from gnnscale.store.labels import Split
from gnnscale.store.source import row_chunks

_ODD = np.int64(0x2545F4914F6CDD1D)


def split_rows(data: Dataset) -> Split:
    """Places among the `listed` examples, or else nodes."""
    assert data.store is not None
    return Split(*(map_array(data.store / f"{part}.npy").numpy() for part in Split._fields))


def stored_labels(data: Dataset) -> torch.Tensor:
    """For each such place, known or not."""
    assert data.store is not None
    return map_array(data.store / "labels.npy")


def is_known_by_ids(data: Dataset) -> bool:
    name = "ids_sets.arrow" if data.schema.sets else "ids.arrow"
    return data.store is not None and (data.store / name).exists()


def example_keys(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """Without ids, an example is known only in the very same graph."""
    listed = data.listed
    if not is_known_by_ids(data):
        return _mixed(rows, np.int64(data.schema.structure_checksum))
    from gnnscale.store.ids import hashes, node_hashes, read_set_ids  # it loads Arrow

    if listed is None:
        return node_hashes(data)[rows]
    if listed.indptr is not None:  # another collection may well count its graphs from 1 too
        own = np.concatenate([hashes(chunk)[:, 0] for chunk in read_set_ids(data).chunks])
        members = listed.indptr.diff().numpy()
        if not data.schema.is_collection:
            members = np.add.reduceat(node_hashes(data)[listed.nodes], listed.indptr[:-1].numpy())
        return _mixed(own, members)[rows]
    ends = node_hashes(data)[listed.nodes.view(len(listed), -1).numpy()]
    keys = _mixed(ends[:, 0], ends[:, -1] * _ODD)
    if listed.time is not None:
        keys = _mixed(keys, listed.time.numpy().view(np.int64))
    else:  # a pair may have many rows, in any order
        cells = [stored_labels(data)] if data.schema.classes else []
        for each in [*cells, *([] if listed.features is None else [listed.features])]:
            keys = _mixed(keys, _row_hashes(each.view(len(each), -1).numpy()))
    order = keys.argsort(kind="stable")
    repeats = np.empty_like(keys)
    repeats[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return _mixed(keys, repeats)[rows]


def _row_hashes(matrix: np.ndarray) -> np.ndarray:
    weights = np.random.default_rng(0).integers(2**62, size=matrix.shape[1]) | 1
    parts = (np.nan_to_num(part.astype(np.float32)) + 0 for part in row_chunks(matrix))
    return np.concatenate([part.view(np.int32) @ weights for part in parts])


def _mixed(first: np.ndarray, second: np.ndarray | np.int64) -> np.ndarray:
    words = first.astype(np.int64) * _ODD
    return (words ^ words >> 29) * _ODD + second
