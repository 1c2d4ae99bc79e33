"""A folder's further tables: those about the same nodes are joined by id, and the rest named."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from gnnscale.errors import UserError
from gnnscale.readers.finding import GraphFiles
from gnnscale.readers.names import plain, stem_of
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column
from gnnscale.readers.tables.edge_table import END_NAMES
from gnnscale.readers.tables.ids import Ids
from gnnscale.readers.tables.matching import FRAME_INDEX, ROW_NUMBERS, rank_as_id
from gnnscale.readers.tables.nodes import Nodes


def join_tables(
    nodes: Nodes, named: list[Path], files: GraphFiles, options: FileOptions, spec: Spec
) -> None:
    """The `named` ones must fit. Each of the files' spare ones may."""
    for path in named:
        other = _opened(path, nodes, options, spec)
        if not _number(other, nodes) and not _number_as_more_rows(other, nodes):
            raise _no_ids(other)
        nodes.join(other)
    for path in list(files.spare):
        if options.saved and stem_of(path) not in spec.joined:
            continue
        files.spare.remove(path)
        if reason := _join_spare(path, nodes, options, spec, path in files.splits):
            files.unused[path] = reason
        else:
            spec.joined = sorted({*spec.joined, stem_of(path)})


def _opened(path: Path, nodes: Nodes, options: FileOptions, spec: Spec) -> Nodes:
    other = Nodes(nodes.kind, path, options, spec)
    other.settle_header(nodes.ids)
    return other


def _join_spare(
    path: Path, nodes: Nodes, options: FileOptions, spec: Spec, is_part: bool
) -> str | None:
    """Returns why not. Only a part of the split may fill in a column that another table has."""
    try:
        other = _opened(path, nodes, options, spec)
    except UserError:
        return "not a table"
    if other.find("prediction", "embedding_0") is not None:
        return "it holds predictions"
    if _holds_edges(other, nodes):
        if options.edges:
            return "dataset.edges does not name it"
        raise UserError(
            f"{path} links the same nodes as the edge table. To read both, list them as "
            f"dataset.edges=[FILE,{path.name}]; or name the one to read with dataset.edges=FILE."
        )
    is_wanted = "label" in path.name.lower() or "split" in path.name.lower()
    if not is_wanted and any(_repeats(key, nodes) for key in other.columns[:1]):
        return "it has several rows for a node"
    if not _number(other, nodes):
        if is_wanted:
            raise _no_ids(other)
        if all(other.find(column.name) is not None for column in nodes.columns):
            raise UserError(
                f"{path} has the columns of {nodes.path}. To read both, list them as "
                f"dataset.nodes=[FILE,{path.name}]; or name the one to read."
            )
        return "no column holds the nodes' ids, once each"
    is_keyed_alike = plain(other.roles["id"][0]) in (plain(nodes.roles["id"][0]), "1")
    if 10 * other.rows < nodes.rows and not (is_keyed_alike or is_part):
        return "it has few rows, and its key is named otherwise"
    nodes.join(other, may_fill=is_part)
    return None


def _no_ids(other: Nodes) -> UserError:
    return UserError(
        f"{other.path}: no column holds the nodes' ids, once each. Add one and give each node one "
        "row, or name the tables to read with dataset.nodes."
    )


def _number(other: Nodes, nodes: Nodes) -> bool:
    """Give its rows the nodes' ids, if it has them."""
    if (key := _key(other, nodes)) is not None:
        other.number_by(key, Ids(key.texts))
    elif nodes.roles["id"][0] in ROW_NUMBERS and other.rows == nodes.rows:
        other.ids = nodes.ids
        other.roles["id"].append("row")
    else:
        return False
    if other.table and not other.table.has_header:
        stem = stem_of(other.table.path)
        is_alone = len(other.columns) == 1
        other.columns = [
            replace(column, name=stem if is_alone else f"{stem} {column.name}")
            for column in other.columns
        ]
    return True


def _number_as_more_rows(other: Nodes, nodes: Nodes) -> bool:
    key = other.find(nodes.roles["id"][0])
    if key is not None:
        other.number_by(key, Ids(key.texts))
    return key is not None


def _share_of_ids(column: Column, nodes: Nodes) -> float:
    sample = column.sample()
    return float((nodes.ids.find(sample.texts) >= 0).mean()) if len(sample) else 0


def _repeats(column: Column, nodes: Nodes) -> bool:
    return _share_of_ids(column, nodes) > 0.5 and len(column.cells.unique()) < len(column)


def _key(other: Nodes, nodes: Nodes) -> Column | None:
    ranks = {column: rank_as_id(other, column) for column in other.distinct_columns()}
    shares = {column: _share_of_ids(column, nodes) for column, rank in ranks.items() if rank}
    keys = [each for each, share in shares.items() if share > 0.5 and ranks[each] > FRAME_INDEX]
    keys = [each for each in keys if shares[each] > max(map(shares.__getitem__, keys)) - 0.02]
    rows = [nodes.ids.find(key.texts) for key in keys[:2]]
    if len(keys) > 1 and not np.array_equal(rows[0], rows[1]):
        raise UserError(
            f"{other.path}: both '{keys[0].name}' and '{keys[1].name}' may hold the nodes' ids. "
            "Remove the one that does not."
        )
    # A data frame's own index counts only if it is the ids, every one.
    return next(iter(keys or [each for each, share in shares.items() if share == 1]), None)


def _holds_edges(other: Nodes, nodes: Nodes) -> bool:
    named = [column for names in END_NAMES if (column := other.find(*names)) is not None]
    if len(named) == 2:
        return all(_share_of_ids(column, nodes) > 0.5 for column in named)
    ends = other.columns[:2]
    is_varied = len(ends) == 2 and len(ends[1].cells.unique()) > min(len(ends[1]), nodes.rows) / 4
    return is_varied and _repeats(ends[0], nodes) and _share_of_ids(ends[1], nodes) > 0.5
