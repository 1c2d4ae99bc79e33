"""Tables and graphs in memory become files, which are then read as any others are."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnscale.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa

    from gnnscale.core.schema import Schema

KEYS = ("nodes", "edges", "examples", "members", "tables", "data")
LABEL = "(label)"  # as a key among the kinds of id
MARK = b"gnnscale"  # in the metadata of a table that came from memory


def saved(folder: Path, given: Mapping[str, Any]) -> list[str]:
    """Write them into the folder, and return the overrides that name them."""
    if unknown := given.keys() - KEYS:
        raise UserError(
            f"There is no argument {min(unknown)}. Tables are {', '.join(KEYS)}; a setting is a "
            'text, such as "dataset.label=fraud".'
        )
    given = {key: value for key, value in given.items() if value is not None}
    if "data" in given and len(given) > 1:
        raise UserError("data= is a whole graph. Give either that, or tables.")
    words = []
    for key, value in given.items():
        folder.mkdir(parents=True, exist_ok=True)
        if key == "data":
            words.append(f"dataset.path={_quoted(_saved_graph(folder / 'graph.pt', value))}")
        elif key == "tables":
            if not isinstance(value, Mapping):
                raise UserError("tables= maps each table's name to the table.")
            for name, table in value.items():
                save_table(folder / key / f"{_file_name(name)}.parquet", table)
            words.append(f"dataset.path={_quoted(folder / key)}")
        elif isinstance(value, Mapping) and not all(map(_is_column, value.values())):
            names = {_file_name(name): table for name, table in value.items()}
            paths = {
                n: save_table(folder / key / f"{n}.parquet", each) for n, each in names.items()
            }
            listed = ",".join(f"{name}:{_quoted(path)}" for name, path in paths.items())
            words.append(f"dataset.{key}={{{listed}}}")
        else:
            words.append(f"dataset.{key}={_quoted(save_table(folder / f'{key}.parquet', value))}")
    return words


def check_texts(overrides: tuple[object, ...]) -> None:
    if not all(isinstance(override, str) for override in overrides):
        raise UserError(
            'Give each override as a text of its own, such as "seed=1", and each table by its '
            "name, such as edges=frame."
        )


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 2) == 1


def _file_name(name: object) -> str:
    text = "__".join(name) if isinstance(name, tuple) else str(name)
    if not text.replace("_", "").replace("-", "").isalnum() or text[0] in "_-":
        raise UserError(f"The name '{text}' may hold only letters, digits, _ and -. Rename it.")
    return text


def _quoted(path: Path) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    from gnnscale.runs.folder import escape

    return QuotedString(escape(str(path)), Quote.single).with_quotes()


def save_table(path: Path, table: Any) -> Path:
    """A path is left as it is."""
    from pyarrow import parquet

    if isinstance(table, str | Path):
        return Path(table).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(as_arrow(table).replace_schema_metadata({MARK: b""}), path)
    return path


def as_arrow(table: Any) -> "pa.Table":
    import pyarrow as pa

    try:
        if hasattr(table, "iloc"):
            return _from_pandas(table)
        table = table.collect() if hasattr(table, "collect") else table
        return table.to_arrow() if hasattr(table, "to_arrow") else pa.table(table)
    except (pa.ArrowException, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"A {type(table).__name__} cannot be read as a table: {error}. Give a pandas or polars "
            "data frame, or an Arrow table."
        ) from error


def _from_pandas(frame: Any) -> "pa.Table":
    """A named index is a column. A column of mixed types is text, as a file would hold it."""
    import pyarrow as pa

    index = frame.index
    if any(name is not None and name not in frame.columns for name in index.names):
        frame = frame.reset_index()
    elif index.dtype.kind not in "iu" and index.is_unique and "id" not in frame.columns:
        frame = frame.reset_index(names="id")
    columns = []
    for _, cells in frame.items():
        try:
            columns.append(pa.array(cells, from_pandas=True))
        except pa.ArrowException:
            columns.append(pa.array(cells.map(str).where(cells.notna(), None), from_pandas=True))
    return pa.table(columns, list(map(str, frame.columns)))


def _saved_graph(path: Path, data: Any) -> Path:
    import torch

    is_one = hasattr(data, "stores")
    graphs = [data] if is_one or not hasattr(data, "__getitem__") else list(data)
    if not graphs or not all(hasattr(graph, "stores") for graph in graphs):
        raise UserError(
            f"data= takes a PyG Data or HeteroData, or a list of Data; not a {type(data).__name__}."
        )
    copies = [graph.clone().detach().cpu() for graph in graphs]
    torch.save(copies[0] if is_one else copies, path)
    return path


def id_types(schema: "Schema") -> dict[str, "pa.DataType"]:
    """Of what came from memory: the ids of each type of node and of graphs, and the label."""
    import pyarrow as pa
    from pyarrow import parquet

    spec = schema.spec
    kinds = schema.types.names if schema.types else ["node"]
    paths = [Path(name) for name in schema.inputs if Path(name).exists()]
    if [path.name for path in paths] == ["graph.pt"]:
        return dict.fromkeys([*kinds, "graph", LABEL], pa.int64())
    tables = {path: parquet.read_schema(path) for path in paths if path.suffix == ".parquet"}
    tables = {path: each for path, each in tables.items() if MARK in (each.metadata or ())}

    def type_of(name: str | None, *stems: str) -> "pa.DataType | None":
        ranked = sorted(tables, key=lambda path: path.stem not in stems)
        found = (tables[path].field(name).type for path in ranked if name in tables[path].names)
        return next(found, None)

    types = {"graph": type_of(spec.get("graph_id"), "nodes") or type_of("example", "members")}
    types[LABEL] = type_of(next(iter(spec.get("label") or ()), None), "examples", "nodes")
    for title, ends in spec.get("ends", {}).items():
        own = title.split("__")[::2] if len(kinds) == 1 or title != "node__edge__node" else kinds
        for kind, name in zip(own, ends, strict=False):
            types[kind] = type_of(name, "edges", title)
    for kind, name in spec.get("ids", {}).items():
        by_row = pa.int64() if tables and name.startswith("rows_from_") else None
        types[kind] = type_of(name, "nodes", kind) or by_row
    return {kind: getattr(each, "value_type", each) for kind, each in types.items() if each}


def with_id_types(table: "pa.Table", schema: "Schema", types: Mapping[str, Any]) -> "pa.Table":
    """Ids that no longer fit the type, as those of a newer file may not, stay text."""
    import pyarrow as pa

    kinds = dict.fromkeys(("id", "source", "target"), "graph" if schema.sets else "node")
    if graph := schema.types:
        relation = graph.relations[schema.split_relation or 0]
        ends = graph.names[relation.source], graph.names[relation.destination]
        kinds = {"id": graph.names[graph.labelled], "source": ends[0], "target": ends[1]}
    names = table.column_names
    if "embedding_0" in names and "type" in names and len(table["type"].unique()) > 1:
        del kinds["id"]
    if schema.label_kind == "classes":
        kinds |= dict.fromkeys(("prediction", "label"), LABEL)
    for place, name in enumerate(names):
        if (wanted := types.get(kinds.get(name, ""))) is not None:
            with suppress(pa.ArrowException):
                table = table.set_column(place, name, table[name].cast(wanted))
    return table
