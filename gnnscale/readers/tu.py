"""The folders of TUDataset (Morris et al., 2020), which number nodes and graphs from 1."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers import splits
from gnnscale.readers.collections import read_one_or_many, several_graphs
from gnnscale.readers.numbers import chunks_of, read_numbers
from gnnscale.readers.options import ReadOptions
from gnnscale.store.source import RawGraph
from gnnscale.store.spool import Spool

MARK = "_graph_indicator.txt"
FILES = {
    "graph_indicator": ("graph_indicator", np.int64),
    "graph_attributes": ("graph_attributes", np.float64),
    "graph_labels": ("graph_labels", np.int64),
    "node_attributes": ("node_feat", np.float32),
    "node_labels": ("node_codes", np.int64),
    "edge_attributes": ("edge_feat", np.float32),
    "edge_labels": ("edge_codes", np.int64),
}


def tu_files(folder: Path) -> list[Path]:
    """The indicator first; none if the folder is of another kind."""
    marks = [*folder.glob(f"*{MARK}"), *folder.glob(f"raw/*{MARK}")]
    if len(marks) > 1:
        raise UserError(f"{folder} holds {len(marks)} TU datasets. Give each a folder of its own.")
    if not marks:
        return []
    others = (_named(marks[0], name) for name in ("A", *FILES) if name != "graph_indicator")
    return [marks[0], *(path for path in others if path.exists())]


def _named(mark: Path, name: str) -> Path:
    return mark.with_name(f"{mark.name.removesuffix(MARK)}_{name}.txt")


def read_tu(mark: Path, split_file: Path | None, options: ReadOptions) -> RawGraph:
    """The split's file counts the graphs from 0."""
    origin = str(mark.parent)
    arrays = {
        name: read_numbers(path, dtype)
        for file, (name, dtype) in FILES.items()
        if (path := _named(mark, file)).exists()
    }
    if options.subject != "graphs":
        raise several_graphs(origin, int(arrays["graph_indicator"].max(initial=0)))
    if "graph_labels" not in arrays and "graph_attributes" in arrays:
        arrays["graph_labels"] = arrays.pop("graph_attributes")
    ends = Spool(np.int64)
    for chunk in chunks_of(_named(mark, "A"), np.int64):
        ends.append(chunk[:, [0, -1]] - 1)
    arrays["edge_index"] = ends.array().reshape(-1, 2).T
    if split_file and not options.trained_on:
        for number, parts in enumerate(splits.splits_in(split_file)):
            arrays |= {f"{part}_idx_{number}": rows for part, rows in parts.items()}
        options = replace(options, split=None) if options.split == str(split_file) else options
    return read_one_or_many(origin, arrays, options)
