"""A folder of tables that keys join: each table is a type of node, and each key a relation.

For a task on pairs, one table's rows are the edges between two of its keys.
"""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from gnnscale.errors import Caveat, UserError
from gnnscale.readers.finding import GraphFiles
from gnnscale.readers.names import position, some, words
from gnnscale.readers.options import FileOptions
from gnnscale.readers.spec import Spec
from gnnscale.readers.tables.columns import Column, is_missing
from gnnscale.readers.tables.edge_table import LABEL_NAMES
from gnnscale.readers.tables.edges import KeyEdges
from gnnscale.readers.tables.ids import Ids, numbered
from gnnscale.readers.tables.keys import Keyed, propose_keys
from gnnscale.readers.tables.kinds import KEY_WORDS
from gnnscale.readers.tables.matching import ROW_NUMBERS
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.numbers import are_words
from gnnscale.readers.tables.structure import Structure, kind_named, read_structure
from gnnscale.readers.tables.timing import Timing
from gnnscale.store.source import PAIRS


def read_linked(options: FileOptions, files: GraphFiles, spec: Spec, timing: Timing) -> Structure:
    tables = {name: _opened(name, files, options, spec) for name in spec.keys or files.tables}
    if not options.saved:
        _propose(tables, files, options, spec)
    for name in files.tables.keys() - spec.keys.keys():
        files.unused.setdefault(files.tables.pop(name), "no key links it")
    structure = _of_events(files, options, spec, timing) if spec.events else Structure({}, {})
    for name in sorted(spec.keys.keys() - {*structure.nodes, *spec.events[:1]}):
        structure.nodes[name] = _numbered(tables[name], spec)
    for name, nodes in structure.nodes.items():
        for column, other in spec.keys.get(name, {}).items():
            edges = _edges_of(nodes, column, structure.nodes[other], options)
            structure.edges[name, column, other] = edges
        _without_words(nodes, spec.with_words.get(name, []))
    return structure


def _opened(name: str, files: GraphFiles, options: FileOptions, spec: Spec) -> Nodes:
    if name not in files.tables:
        raise UserError(f"{options.path} lacks the table {name}, which the model reads. Add it.")
    nodes = Nodes(name, files.tables[name], options, spec)
    if nodes.table and not nodes.table.has_header:  # a database's tables have names for columns
        nodes.take_header()
    if not options.saved:
        free = (each for each in nodes.columns if not each.is_among(options.categorical))
        spec.with_words[name] = [column.name for column in free if _has_codes(column)]
    return nodes


def _has_codes(column: Column) -> bool:
    """Whether it holds numbers and a few words. In a database those are codes, and no slips."""
    sample = column.sample()
    is_key = words(column.name)[-1] in KEY_WORDS
    is_numeric = 2 * are_words(sample).sum() < len(sample)
    return bool(not is_key and is_numeric and are_words(column).any())


def _without_words(nodes: Nodes, names: list[str]) -> None:
    for place, column in enumerate(nodes.columns):
        if column.name in names and (is_word := are_words(column)).any():
            nodes.columns[place] = replace(column, cells=pc.if_else(is_word, "", column.cells))
            nodes.remarks.append(
                Caveat(
                    f"  skipped: {is_word.sum():,} words among the numbers of {column.name}, "
                    f"such as '{column.cells[is_word.argmax()]}'; dataset.categorical keeps them"
                )
            )


def _propose(tables: dict[str, Nodes], files: GraphFiles, options: FileOptions, spec: Spec) -> None:
    keyed = {name: Keyed(nodes, options) for name, nodes in tables.items()}
    keys = propose_keys(keyed, options)
    if not any(keys.values()):
        raise UserError(
            f"Which file in {options.path} is the edge table? No key joins "
            f"{some([path.name for path in files.tables.values()])}. Name it with "
            "dataset.edges=FILE; or for a database's tables, say which columns refer to which, as "
            "in dataset.keys={orders.buyer:customers}."
        )
    if options.subject in PAIRS:
        spec.events = _events(keyed, keys, options)
        gone = {spec.events[0]}
        while more := {name for name in keys if gone & {*keys[name].values()}} - gone:
            gone |= more  # their rows belong to events, whose times they would lack
        for name in gone - {spec.events[0]}:
            files.unused[files.tables[name]] = "it refers to the rows that are predicted"
            del keys[name]
        keys[spec.events[0]] = {}
    referred = {*spec.events[::2], *(other for own in keys.values() for other in own.values())}
    spec.keys = {name: own for name, own in keys.items() if own or name in referred}
    for name in spec.keys:
        key = keyed[name].key
        is_sound = key is not None and (name in referred or not keyed[name].ids.repeated())
        spec.ids[name] = key.name if key is not None and is_sound else ROW_NUMBERS[1]


def _events(
    tables: dict[str, Keyed], keys: dict[str, dict[str, str]], options: FileOptions
) -> list[str]:
    """The table's name, and then each end's column and type."""
    found = []
    for name, table in tables.items():
        nodes = table.nodes
        ends = [each for each in nodes.columns if each.name in keys[name] or _is_bare_key(each)]
        ends = [each for each in ends if each is not table.key]
        wishes = [str(wish).removeprefix(f"{name}.") for wish in (options.source, options.target)]
        if options.source is not None or options.target is not None:
            ends = [column for wish in wishes if (column := nodes.find(wish)) is not None]
        has_labels = nodes.find(*options.label_names(LABEL_NAMES)) is not None
        if len(ends) == 2 and (has_labels or options.subject == "links"):
            kinds = [keys[name].get(end.name) or kind_named(end.name) for end in ends]
            found.append([name, ends[0].name, kinds[0], ends[1].name, kinds[1]])
    if len(found) != 1:
        name, source, _, target, _ = found[0] if found else ["TABLE", *["COLUMN"] * 4]
        doubt = f"It could be {some([each[0] for each in found])}. " if found else ""
        raise UserError(
            f"Which table in {options.path} has the edges to predict? {doubt}Name its two ends, "
            f"as in dataset.source={name}.{source} dataset.target={name}.{target}."
        )
    return found[0]


def _is_bare_key(column: Column) -> bool:
    """One to things that have no table."""
    return words(column.name)[-1] in KEY_WORDS and len(column.cells.unique()) < len(column)


def _of_events(files: GraphFiles, options: FileOptions, spec: Spec, timing: Timing) -> Structure:
    name, source, source_kind, target, target_kind = spec.events
    own = GraphFiles("tables", edges={(source_kind, name, target_kind): [files.tables[name]]})
    kinds = (kind for kind in (source_kind, target_kind) if kind in spec.keys)
    own.nodes = {kind: [files.tables[kind]] for kind in kinds}
    return read_structure(
        replace(options, source=source, target=target, id=None), own, spec, timing
    )


def _numbered(nodes: Nodes, spec: Spec) -> Nodes:
    name = spec.ids[nodes.kind]
    if name in ROW_NUMBERS:
        nodes.ids = Ids(numbered(nodes.rows, 1))
        nodes.roles["id"].append(name)
    else:
        key = nodes.require(name, "its key")
        nodes.number_by(key, Ids(key.texts))
    return nodes


def _edges_of(nodes: Nodes, name: str, other: Nodes, options: FileOptions) -> KeyEdges:
    texts = nodes.ids.texts
    if position(nodes.roles["id"], name) is None:
        texts = nodes.take(nodes.require(name, "a key"), f"key to {other.kind}").texts
    else:
        nodes.roles[f"key to {other.kind}"].append(name)
    rows = other.ids.find(texts)
    strangers = (rows < 0) & ~is_missing(texts)
    is_strict = options.trained_on and not options.accept_changes
    if is_strict and strangers.sum() > max(10, 2 * (rows >= 0).sum()):
        raise UserError(
            f"{nodes.path}: most cells of '{name}', such as '{texts[strangers.argmax()]}', are no "
            f"key of {other.path}. Correct the export, or say dataset.accept_changes=true."
        )
    if strangers.any():
        nodes.remarks.append(
            Caveat(
                f"  {np.count_nonzero(strangers):,} cells of {name}, such as "
                f"'{texts[strangers.argmax()]}', name no row of {other.kind} and make no edge"
            )
        )
    assert nodes.path is not None
    return KeyEdges(nodes.path, name, rows)
