"""What is known of a graph's examples: their labels, and the part of the run's split of each."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.core.dataset import Dataset
from gnnscale.readers.reading import Npz
from gnnscale.runs.folder import RunFolder
from gnnscale.store.identity import example_keys, split_rows, stored_labels
from gnnscale.store.labels import UNKNOWN_FLAG, Split

NO_PART = -1


class Truth:
    """Its rows are places among the graph's `listed` examples, or else nodes."""

    def __init__(self, stored: Dataset, folder: RunFolder) -> None:
        self.stored = stored
        self.folder = folder
        self.labels = stored_labels(stored)
        self.split = split_rows(stored)
        self.count = stored.schema.nodes if stored.listed is None else len(stored.listed)
        self.is_labelled = np.zeros(self.count, bool)
        for rows in self.split if stored.schema.classes else ():
            self.is_labelled[rows] = True

    @cached_property
    def parts(self) -> np.ndarray:
        """Numbered as a split's are."""
        parts = np.full(self.count, NO_PART, np.int8)
        if len(self.split.train):  # it is the training graph itself
            for number, rows in enumerate(self.split):
                parts[rows] = number
        elif self.folder.example_keys.exists():
            keys = example_keys(self.stored, np.arange(self.count))
            saved = Npz(self.folder.example_keys)
            for number, name in enumerate(Split._fields):
                parts[np.isin(keys, saved[name])] = number
        return parts

    def columns(self, rows: np.ndarray) -> dict[str, pa.Array]:
        """Those of which anything is known."""
        columns = {}
        if self._has_parts:
            parts = self.parts[rows]
            columns["split"] = pa.array(Split._fields).take(pa.array(parts, mask=parts == NO_PART))
        return columns | (self._label_columns(rows) if self._has_labels else {})

    @cached_property
    def _has_parts(self) -> bool:
        return bool((self.parts != NO_PART).any())

    @cached_property
    def _has_labels(self) -> bool:
        return bool(self.is_labelled.any())

    def _label_columns(self, rows: np.ndarray) -> dict[str, pa.Array]:
        schema = self.stored.schema
        is_unknown = ~self.is_labelled[rows]
        values = self.labels.numpy()[rows]
        names = pa.array(schema.classes)
        if schema.label_kind == "classes":
            return {"label": names.take(pa.array(values, mask=is_unknown))}
        if schema.label_kind == "multilabel":
            is_set = (values > 0) & (values != UNKNOWN_FLAG)
            return {"label": pc.if_else(is_unknown, None, joined_names(names, is_set))}
        titles = [f"label_{name}" for name in schema.classes] if len(names) > 1 else ["label"]
        columns = values.reshape(len(rows), -1).T
        return {
            title: pa.array(column, mask=is_unknown | np.isnan(column))
            for title, column in zip(titles, columns, strict=True)
        }


def joined_names(names: pa.Array, flags: np.ndarray) -> pa.Array:
    offsets = np.r_[0, flags.sum(1).cumsum()]
    return pc.binary_join(pa.ListArray.from_arrays(offsets, names.take(flags.nonzero()[1])), ";")
