"""A folder's further tables: those about the same nodes are joined by id, and the rest named."""

from dataclasses import replace
from pathlib import Path

from gnnscale.errors import UserError
from gnnscale.readers.finding import GraphFiles
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column
from gnnscale.readers.tables.edge_table import END_NAMES
from gnnscale.readers.tables.ids import Ids
from gnnscale.readers.tables.matching import ROW_NUMBERS, rank_as_id
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.splits import stem_of


def join_tables(
    nodes: Nodes, named: list[Path], files: GraphFiles | None, options: FileOptions, spec: Spec
) -> None:
    """The `named` ones must fit. Each of the files' spare ones may."""
    spare = list(files.spare) if files else []
    if options.saved:
        spare = [path for path in spare if stem_of(path) in spec.joined]
    for path in (*named, *spare):
        try:
            other = Nodes(nodes.kind, path, options, spec)
            other.settle_header(nodes.ids)
            _number(other, nodes, is_named=path in named)
        except UserError as error:
            if path in named or options.saved:
                raise
            if files and not isinstance(error, _MayBeMore):
                files.spare.remove(path)
                files.unused[path] = str(error).removeprefix(str(path)).strip(": ").split(". ")[0]
                continue
            raise
        nodes.join(other)
        if files and path in files.spare:
            files.spare.remove(path)
            spec.joined = sorted({*spec.joined, stem_of(path)})


class _MayBeMore(UserError):
    """Of a table that may hold more of the graph."""


def _number(other: Nodes, nodes: Nodes, is_named: bool) -> None:
    assert other.table is not None and other.path is not None and nodes.path is not None
    if not is_named:
        if other.find("prediction", "embedding_0") is not None:
            raise UserError("it holds predictions")
        _check_is_no_edge_table(other, nodes)
    key = _key(other, nodes)
    if key is not None:
        other.number_by(key, Ids(key.texts))
    elif nodes.roles["id"][0] in ROW_NUMBERS and other.rows == nodes.rows:
        other.ids = nodes.ids
        other.roles["id"].append("row")
    elif (twin := other.find(nodes.roles["id"][0])) is not None and other.table.has_header:
        if not is_named and any(nodes.find(each.name) is not None for each in other.columns):
            raise _MayBeMore(
                f"{other.path} has the columns of {nodes.path.name}. To read both, say "
                f"dataset.nodes=[{nodes.path.name},{other.path.name}]; or name the one to read."
            )
        if not is_named:
            raise UserError("its ids are not the nodes'")
        other.number_by(twin, Ids(twin.texts))
    else:
        raise UserError(f"{other.path}: no column holds the nodes' ids. Add one.")
    if not other.table.has_header:
        stem = stem_of(other.path)
        names = [stem] if len(other.columns) == 1 else [f"{stem} {c.name}" for c in other.columns]
        other.columns = [
            replace(c, name=name) for c, name in zip(other.columns, names, strict=True)
        ]


def _share_of_ids(column: Column, nodes: Nodes) -> float:
    sample = column.sample(1000)
    return float((nodes.ids.find(sample.texts) >= 0).mean()) if len(sample) else 0


def _key(other: Nodes, nodes: Nodes) -> Column | None:
    columns = [each for each in other.distinct_columns() if rank_as_id(other, each)]
    columns.sort(key=lambda each: -rank_as_id(other, each))
    return next((each for each in columns if _share_of_ids(each, nodes) > 0.5), None)


def _check_is_no_edge_table(other: Nodes, nodes: Nodes) -> None:
    ends = [other.find(*names) for names in END_NAMES]
    if None in ends:
        ends = [*other.columns[:2], None][:2]
    if all(end is not None and _share_of_ids(end, nodes) > 0.5 for end in ends):
        assert other.path is not None and ends[1] is not None
        if len(ends[1].cells.unique()) > max(100, nodes.rows // 10) or None not in [
            other.find(*n) for n in END_NAMES
        ]:
            raise _MayBeMore(
                f"{other.path} links the same nodes as the edge table. To read both, list them as "
                f"dataset.edges=[FILE,{other.path.name}]; or name the one to read with "
                "dataset.edges=FILE."
            )
