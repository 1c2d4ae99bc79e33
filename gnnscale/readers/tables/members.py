"""Which nodes make each graph or subgraph: by a column of the node table, or by a table of them."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import UserError
from gnnscale.readers.finding import PLAIN, GraphFiles
from gnnscale.readers.names import plain, position, some, words
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column, is_missing
from gnnscale.readers.tables.ids import SCOPE_MARK, Ids, as_whole, scoped
from gnnscale.readers.tables.nodes import ID_NAMES, Nodes
from gnnscale.readers.tables.table import open_table
from gnnscale.store.ids import IdIndex

SET_NAMES = [
    stem + ending
    for stem in ("example", "graph", "subgraph", "molecule", "mol")
    for ending in ("_id", "", "_idx", "_index")
]


class Members(NamedTuple):
    origin: str
    key: str  # the name of the column of graphs
    ids: pa.ChunkedArray  # of the graphs, as they first appear
    owners: np.ndarray  # for each member, its graph's place among those
    nodes: np.ndarray


def graph_column(files: GraphFiles, options: FileOptions, spec: Spec) -> str | None:
    """Its name in the node table, or else in the edge table. None with a table of members."""
    if PLAIN not in files.edges or options.bipartite:
        raise UserError("task=graph takes one kind of node. Give one node table and one of edges.")
    if files.members:
        return None
    wanted = (
        [options.graph_id] if options.graph_id else [*filter(None, [spec.graph_id]), *SET_NAMES]
    )
    if files.examples and not options.graph_id:
        first = _names_in(files.examples, wanted, options)[0]
        wanted += [] if first.isdecimal() or position([first], *ID_NAMES) is not None else [first]
    path = files.nodes.get(PLAIN[0], files.edges[PLAIN])[0]
    names = _names_in(path, wanted, options)
    if (at := position(names, *wanted)) is None:
        name = options.graph_id or "graph_id"
        raise UserError(
            f"Which graph is each node in? {path} has no column '{name}', "
            f"only: {some(names, 30)}. Name it with dataset.graph_id, or list each graph's nodes "
            "in dataset.members."
        )
    spec.graph_id = names[at]
    return names[at]


def _names_in(path: Path, wanted: list[str], options: FileOptions) -> list[str]:
    return open_table(path, set(map(plain, wanted)), options.quotes).names


def scope_ids(nodes: Nodes, options: FileOptions) -> str:
    """Where the edges name their graph, so do the nodes' ids. Returns the name of their column."""
    graphs = nodes.require(options.graph_id, "dataset.graph_id")
    others = [column for column in nodes.columns if column is not graphs]
    keys = [each for each in others if words(each.name)[-1] in ("id", "idx", "index")]
    key = nodes.find(*ID_NAMES) if options.id is None else nodes.require(options.id, "dataset.id")
    if key is None and len(keys) != 1:
        raise UserError(
            f"{nodes.path}: which column numbers the nodes of each graph? It has: "
            f"{some([column.name for column in others], 30)}. Name it with dataset.id."
        )
    key = keys[0] if key is None else key
    nodes.columns[nodes.columns.index(key)] = replace(key, cells=scoped(graphs.texts, key.texts))
    return key.name


def read_members(nodes: Nodes, files: GraphFiles, options: FileOptions, spec: Spec) -> Members:
    if files.members:
        return _listed(nodes, files.members, options, spec)
    if nodes.table is None:
        texts = pc.list_element(pc.split_pattern(nodes.bare, SCOPE_MARK, max_splits=1), 0)
        origin = files.edges[PLAIN][0]
        return _members(str(origin), str(options.graph_id), texts, np.arange(len(texts)))
    column = nodes.take(nodes.require(options.graph_id, "dataset.graph_id"), "graph")
    _check_filled(column, "every node needs a graph")
    return _members(column.origin, column.name, column.texts, np.arange(nodes.rows))


def _members(origin: str, key: str, texts: pa.ChunkedArray, nodes: np.ndarray) -> Members:
    spellings = IdIndex()
    numbers = spellings.add(texts)
    graphs = IdIndex()
    owners = graphs.add(as_whole(spellings.ids()))[numbers]
    return Members(origin, key, graphs.ids(), owners, nodes)


def _check_filled(column: Column, need: str) -> None:
    if (is_blank := is_missing(column.cells)).any():
        raise column.error(is_blank.argmax(), f"but {need}. Fill it in, or delete the row.")


def _listed(nodes: Nodes, path: Path, options: FileOptions, spec: Spec) -> Members:
    table = Nodes("member", path, options, spec, [*SET_NAMES, "member"])
    known = Ids(nodes.all_ids())
    assert table.table is not None
    is_named = table.seems_headed and known.find(table.columns[-1].texts[:1])[0] < 0
    if is_named and not table.table.has_header:
        table.take_header()
    owner = table.find(*SET_NAMES)
    member = table.find("node", "node_id", "member", "member_id", *nodes.roles.get("id", ()))
    if member is None and owner is not None:
        member = table.find("id")
    rest = [column for column in table.columns if column not in (owner, member)]
    if len(rest) != (owner is None) + (member is None) and None in (owner, member):
        names = some([column.name for column in table.columns], 30)
        raise UserError(
            f"{path} (dataset.members) needs the columns example and node, not: {names}."
        )
    owner = rest.pop(0) if owner is None else owner
    member = rest.pop(0) if member is None else member
    for column in owner, member:
        _check_filled(column, "every row needs an example and a node")
    found = known.find(member.texts)
    is_new = found < 0
    # With no node table, a node that has no edge is named only here.
    if is_new.any() and (nodes.table is not None or 2 * is_new.sum() > len(found)):
        raise member.error(is_new.argmax(), "which is no node's id. Correct it, or add the node.")
    if is_new.any():
        index = IdIndex()
        found[is_new] = len(nodes) + index.add(member.texts.filter(is_new))
        nodes.bare = pa.chunked_array([*nodes.bare.chunks, *index.ids().chunks])
        nodes.remarks.append(f"{len(index):,} members have no edge, such as '{index.ids()[0]}'")
    nodes.remarks.append(
        f"{path.name}: {table.rows:,} rows, each a {member.name} of a {owner.name}"
    )
    return _members(str(path), owner.name, owner.texts, found)
