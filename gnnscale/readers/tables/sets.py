"""Graphs or subgraphs as examples: their members, and the table that labels them."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.finding import GraphFiles
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column, is_missing
from gnnscale.readers.tables.ids import Ids
from gnnscale.readers.tables.labels import label_columns
from gnnscale.readers.tables.members import SET_NAMES, Members, read_members
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.splits import holds_split
from gnnscale.readers.tables.targets import padded, read_targets
from gnnscale.readers.tables.timing import Timing
from gnnscale.store.labels import unread
from gnnscale.store.source import Sets


def read_sets(nodes: Nodes, files: GraphFiles, options: FileOptions, spec: Spec) -> Sets:
    """Those that have a row of labels come first, in its order."""
    members = read_members(nodes, files, options, spec)
    count = len(members.ids)
    order = np.arange(count)
    labels = split = None
    try:
        if files.examples:
            table, labelled = _examples(members, files, options, spec)
            order = np.r_[labelled, np.setdiff1d(order, labelled)]
        else:
            table = _from_node_table(nodes, members, files, options, spec)
    except UserError as error:
        if not options.trained_on:
            raise
        nodes.remarks.append(unread(error))
    else:
        labels, split = read_targets(table, files.splits, Timing(options, spec))
        labels = labels and padded(labels, count)
        for column in list(table.columns):
            table.take(column, Caveat("not read"))
        nodes.remarks += table.describe()
    keys = np.unique(order.argsort()[members.owners] << 32 | members.nodes)
    indptr = keys.searchsorted(np.arange(count + 1) << 32)
    ids = members.ids.take(order)
    return Sets(indptr, keys.astype(np.int32), labels, split, ids, files.members is None)


def _examples(
    members: Members, files: GraphFiles, options: FileOptions, spec: Spec
) -> tuple[Nodes, np.ndarray]:
    """The table, and each row's graph."""
    table = Nodes("graph", files.examples, options, spec, [members.key, *SET_NAMES])
    known = Ids(members.ids)
    table.settle_header(known)
    key = table.find(members.key, *SET_NAMES, "id")
    key = table.columns[0] if key is None else key
    table.number_by(key, Ids(key.texts))
    places = known.find(table.ids.texts)
    if places.min() < 0:
        raise key.error(
            places.argmin(),
            f"but {members.origin} has no graph of that id. Add its nodes, or delete the row.",
        )
    if (repeats := np.flatnonzero(np.bincount(places) > 1)).size:
        row = np.flatnonzero(places == repeats[0])[1]
        raise key.error(row, "which an earlier row spells otherwise. Give each graph one row.")
    return table, places


def _from_node_table(
    nodes: Nodes, members: Members, files: GraphFiles, options: FileOptions, spec: Spec
) -> Nodes:
    """Its label and split are the graph's, in any of that graph's rows."""
    columns = []
    is_unlabelled = options.trained_on and nodes.find(*spec.label or ()) is None
    if nodes.table and not files.members and not is_unlabelled:
        columns = label_columns(nodes, options, spec)
        parts = [column for column in nodes.columns if holds_split(column, spec)]
        columns += [nodes.take(column, "split") for column in parts]
    table = Nodes.of_columns("graph", [_by_graph(each, members) for each in columns], options)
    table.ids = Ids(members.ids)
    table.roles["id"].append(members.key)
    return table


def _by_graph(column: Column, members: Members) -> Column:
    is_filled = ~is_missing(column.cells)
    row_of = np.unique(members.owners, return_index=True)[1]
    row_of[members.owners[is_filled]] = np.flatnonzero(is_filled)
    texts = pc.utf8_lower(column.texts)
    differs = is_filled & np.asarray(pc.not_equal(texts, texts.take(row_of[members.owners])))
    if differs.any():
        raise column.error(
            differs.argmax(),
            f"unlike another node of graph {members.ids[members.owners[differs.argmax()]]}. Give "
            "each graph one, in a table named by dataset.examples.",
        )
    return replace(column, cells=column.cells.take(row_of), rows=row_of)
