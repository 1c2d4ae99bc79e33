"""The nodes and edges that tables describe, with every id matched and every row accounted for."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gnnscale.errors import UserError
from gnnscale.readers.finding import PLAIN, GraphFiles, Relation
from gnnscale.readers.names import plain, words
from gnnscale.readers.options import FileOptions
from gnnscale.readers.reading import read_npy
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables import matching
from gnnscale.readers.tables.columns import matches
from gnnscale.readers.tables.edge_table import END_NAMES, EdgeTable
from gnnscale.readers.tables.edges import Edges, KeyEdges
from gnnscale.readers.tables.ids import ABSENT, Ids
from gnnscale.readers.tables.joining import join_tables
from gnnscale.readers.tables.matching import DROPPED, NULL, PLAIN_LIKENESS, Named
from gnnscale.readers.tables.members import scope_ids
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.timing import Timing
from gnnscale.store.ids import IdIndex
from gnnscale.store.source import PAIRS

# Words for the part that a node plays in an edge, which say nothing of its kind.
_ROLE = re.compile(
    "friend|follow|parent|child|manager|neighbo|refer|contact|partner|cit[ei]|other|pay|send|rec[ei]"
    "|call|buy|sell|orig|dest|rate[re]|trust|lend|borrow|left|right|first|second|source|target|from"
)
_THINGS = {"item", "product", "movie", "book", "song", "merchant", "store", "business", "ad", "app"}


@dataclass
class Structure:
    nodes: dict[str, Nodes]
    edges: dict[Relation, Edges | KeyEdges]


def read_structure(
    options: FileOptions, files: GraphFiles, spec: Spec, timing: Timing
) -> Structure:
    kinds = sorted({kind for key in files.edges for kind in key[::2]} | files.nodes.keys())
    paths = {kind: files.nodes.get(kind, []) for kind in kinds}
    nodes = {kind: Nodes(kind, next(iter(paths[kind]), None), options, spec) for kind in kinds}
    tables = {
        key: [_edge_table(path, key, nodes, options, timing) for path in files.edges[key]]
        for key in sorted(files.edges)
    }
    if options.graph_id and nodes[PLAIN[0]].table and tables[PLAIN][0].graph is not None:
        options = replace(options, id=scope_ids(nodes[PLAIN[0]], options))
    types = options.saved and options.saved.types
    was_bipartite = options.subject in PAIRS and types and len(types.names) > 1
    if (options.bipartite or was_bipartite) and PLAIN in tables:
        key, kind = _two_kinds(tables[PLAIN][0], nodes[PLAIN[0]], options)
        tables = {key: tables[PLAIN]}
        paths = {kind: paths[PLAIN[0]]}
        nodes[PLAIN[0]].kind = kind
        nodes = {end: Nodes(end, None, options, spec) for end in key[::2]} | {kind: nodes[PLAIN[0]]}
    _take_times(tables, timing)
    indexes = {kind: IdIndex(part.rows) for kind, part in nodes.items()}
    edges = {
        key: Edges(each, [indexes[kind] for kind in key[::2]], timing, "__".join(key))
        for key, each in tables.items()
    }
    spellings = {kind: indexes.pop(kind).ids() for kind in nodes}  # the indexes are large
    if PLAIN in edges and not (edges[PLAIN].labels or edges[PLAIN].has_split):
        _skip_counts(edges[PLAIN], spellings[PLAIN[0]], nodes[PLAIN[0]].rows)
    by_row = files.features is not None and files.features.suffix == ".npy"
    named, rows = {}, {}
    for kind, part in nodes.items():
        ends = [(edges[key], end) for key in edges for end in (0, 1) if key[2 * end] == kind]
        named[kind] = Named(spellings[kind], ends)
        part.settle_header(named[kind].ids)
        if files.features and by_row and not files.nodes and len(nodes) == 1:
            part.rows = len(read_npy(files.features))
        rows[kind] = np.full(len(spellings[kind]), ABSENT, np.int32)
        if part.rows:
            rows[kind] = matching.number_rows(part, named[kind], options, spec.ids.get(kind))
            spec.ids[kind] = part.roles["id"][0]
            count = part.rows
            spares = files if PLAIN in files.edges else replace(files, spare=[])
            join_tables(part, paths[kind][1:], spares, options, spec)
            if part.rows > count:
                rows[kind] = part.ids.find(named[kind].texts)
    if PLAIN in edges and options.bipartite is None and not options.saved:
        if options.subject in PAIRS and _are_two_kinds(named[PLAIN[0]], rows[PLAIN[0]]):
            spec.ends.clear()
            spec.ids.clear()
            spec.times.clear()
            return read_structure(replace(options, bipartite=True), files, spec, timing)
        _check_one_kind(edges[PLAIN], named[PLAIN[0]], nodes[PLAIN[0]], rows[PLAIN[0]])
    node_of = {}
    for kind, part in nodes.items():
        _check_kinds(part, named[kind], rows[kind], nodes)
        may_add = not (by_row and len(nodes) == 1)
        matching.check_strangers(part, named[kind], rows[kind], options, may_add)
        node_of[kind] = matching.add_bare_nodes(part, named[kind], rows[kind], options)
    for key, each in edges.items():
        each.node_of = [node_of[key[0]], node_of[key[2]]]
        _count_left_out(each, *each.node_of)
    for part in nodes.values():
        part.ids = Ids(part.ids.texts)  # without its indexes, which are built again if need be
    return Structure(nodes, {**edges})


def _take_times(tables: dict[Relation, list[EdgeTable]], timing: Timing) -> None:
    options = timing.options
    if options.subject in PAIRS:
        firsts = {key: each[0] for key, each in tables.items()}
        named = [
            each for key, each in firsts.items() if options.relation in ("__".join(key), key[1])
        ]
        marked = [each for each in firsts.values() if each.labels or each.split is not None]
        timing.note_events(all(each.dates for each in named or marked or firsts.values()))
    for key, each in tables.items() if timing.is_on else ():
        for table in each:
            table.take_time("__".join(key), timing)


def _edge_table(
    path: Path, key: Relation, nodes: dict[str, Nodes], options: FileOptions, timing: Timing
) -> EdgeTable:
    spec = timing.spec
    title = "__".join(key)
    table = EdgeTable(path, key[::2], options, spec.ends.get(title, []))
    table.propose(lambda cell: any(nodes[kind].has_cell(cell) for kind in key[::2]), timing)
    spec.ends.setdefault(title, table.end_names)
    return table


def _skip_counts(edges: Edges, texts: pa.ChunkedArray, rows: int) -> None:
    """Some formats begin with the numbers of nodes and of edges."""
    table = edges.tables[0].table
    cells = table.first_row
    if table.has_header or len(edges) < 3 or not all(cell.isdecimal() for cell in cells):
        return
    nodes, count = int(cells[0]), int(cells[-1])
    below = edges.tables[0].rows - 1
    if count not in (below, 2 * below, below / 2) or (len(cells) > 2 and cells[0] != cells[1]):
        return
    if nodes in (rows, rows - 1) or len(texts) - 2 <= nodes <= 2 * len(texts):
        edges.skip_first("line of counts")


def kind_named(column: str) -> str:
    return "_".join(word for word in words(column) if word not in ("id", "idx")) or column


def _two_kinds(table: EdgeTable, nodes: Nodes, options: FileOptions) -> tuple[Relation, str]:
    """The relation, and which of its ends the node table describes."""
    source, target = map(kind_named, table.end_names)
    if options.saved and (types := options.saved.types):
        relation = types.relations[0]
        source, target = types.names[relation.source], types.names[relation.destination]
        return (source, "to", target), types.names[types.labelled]
    hints = {kind_named(column.name) for column in nodes.columns[:1]}
    hints |= {nodes.path.stem.lower().removesuffix("s")} if nodes.path else set()
    is_target = target in hints or nodes.find(table.end_names[1]) is not None
    return (source, "to", target), target if is_target else source


def _are_two_kinds(named: Named, rows: np.ndarray) -> bool:
    """Whether no id is at both ends, and any node table is about one of them."""
    sources, targets = (is_used & named.is_real for is_used in named.is_used)
    have_rows = [(rows[end] >= 0).any() for end in (sources, targets)]
    return not (sources & targets).any() and not all(have_rows)


def _check_one_kind(edges: Edges, named: Named, nodes: Nodes, rows: np.ndarray) -> None:
    """Users and items that are each numbered from the start would be merged."""
    table = edges.tables[0]
    names = table.end_names
    kinds = [re.sub(r"_?\d$|_[ab]$", "", kind_named(name)) for name in names]
    are_usual = all(plain(name) in usual for name, usual in zip(names, END_NAMES, strict=True))
    is_shared = named.is_used[0] & named.is_used[1] & named.is_real
    if not table.table.has_header or are_usual or kinds[0] == kinds[1] or not is_shared.any():
        return
    if set(words(kinds[0])) & set(words(kinds[1])):  # such as from_user and to_user
        return
    is_number = matches(named.texts, r"^\d{1,15}$")
    if not is_number[named.is_real].all():
        return
    ids = [
        np.asarray(named.texts.filter(used & is_number).cast(pa.int64())) for used in named.is_used
    ]
    smaller, larger = sorted(ids, key=np.max)
    is_shorter_run = smaller.max() < 0.8 * larger.max() and len(smaller) > max(
        10, 0.8 * smaller.max()
    )
    is_doubtful = is_shorter_run or (kinds[0] in _THINGS) != (kinds[1] in _THINGS)
    are_roles = any(_ROLE.search(kind) or len(kind) < 3 for kind in kinds)
    if not is_doubtful and not are_roles and nodes.columns:
        is_doubtful = matching.likeness(edges, rows, nodes.columns) < PLAIN_LIKENESS
    if is_doubtful:
        raise UserError(
            f"{edges.path}: is {names[0]} {named.texts[is_shared.argmax()]} the same node as "
            f"{names[1]} {named.texts[is_shared.argmax()]}? Say dataset.bipartite=true if the "
            "two columns number different kinds of node, or dataset.bipartite=false."
        )


def _check_kinds(part: Nodes, named: Named, rows: np.ndarray, nodes: dict[str, Nodes]) -> None:
    """An id of another type shows that ends are swapped, unless the types share their ids."""
    is_stranger = named.is_real & (rows == ABSENT)
    if not part.rows or not is_stranger.any():
        return
    for other in nodes.values():
        if other is not part and other.rows:
            is_others = is_stranger & (other.ids.find(named.texts) >= 0)
            share_ids = (other.ids.find(part.ids.texts) >= 0).any()
            if is_others.any() and (not share_ids or 5 * is_others.sum() > named.is_real.sum()):
                raise UserError(
                    f"{matching.said(named, is_others)} as a {part.kind}, but that is the id of a "
                    f"{other.kind}. Check the order of the columns and the relation's name."
                )


def _count_left_out(edges: Edges, source_node: np.ndarray, target_node: np.ndarray) -> None:
    if min(source_node.min(initial=0), target_node.min(initial=0)) >= 0:
        return
    for part in edges.parts():
        least = np.minimum(source_node[part.sources], target_node[part.destinations])
        edges.skipped["edges with an end such as NULL"] += int((least == NULL).sum())
        edges.skipped["edges to nodes that have no row"] += int((least == DROPPED).sum())
