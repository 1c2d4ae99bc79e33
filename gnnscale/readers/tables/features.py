"""A node table's features: each column's encoder is proposed and checked, then applied."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.errors import Caveat, UserError
from gnnscale.readers import checks
from gnnscale.readers.names import plain, some
from gnnscale.readers.options import FileOptions
from gnnscale.readers.scaling import sampled
from gnnscale.readers.spec import Encoding
from gnnscale.readers.tables.columns import Column, is_missing, joined
from gnnscale.readers.tables.encoders import Categories, Encoder, Numbers, category_texts
from gnnscale.readers.tables.kinds import IDENTIFIER, propose_encoder
from gnnscale.readers.tables.nodes import Nodes
from gnnscale.readers.tables.numbers import parse, spelling
from gnnscale.readers.tables.text import Tags, tags_of
from gnnscale.readers.typed import NodePart
from gnnscale.store.labels import Labels
from gnnscale.store.source import STRUCTURAL, Encoded

Proposal = dict[Column, type[Encoder]]


def propose_features(nodes: Nodes, options: FileOptions) -> Proposal:
    """In order of name, so that the order of a table's columns changes nothing."""
    proposal: Proposal = {}
    is_listed = isinstance(options.features, list)
    names = set()
    for column in sorted(nodes.columns, key=lambda each: (len(plain(each.name)), plain(each.name))):
        found: type[Encoder] | str
        if options.features in STRUCTURAL or (is_listed and not column.is_among(options.features)):
            found = "ignored"
        elif column.is_among(options.numeric):
            found = Numbers
        elif column.is_among(options.categorical):
            found = Categories
        else:
            found = propose_encoder(column, options)
        if found == IDENTIFIER and is_listed:
            found = Numbers if spelling(column) else Categories
        if isinstance(found, str):
            nodes.take(column, found)
            continue
        if column.name in names:
            raise UserError(
                f"{column.origin} has two columns named '{column.name}'. Rename or remove one."
            )
        names.add(column.name)
        proposal[column] = found
    return proposal


def check_for_label(proposal: Proposal, labels: Labels, options: FileOptions) -> None:
    columns = [
        column
        for column in proposal
        if not (column.is_among(options.keep) or column.is_among(options.features))
    ]

    def values(rows: np.ndarray, number: int) -> np.ndarray:
        column = columns[number]
        if proposal[column] is Numbers and (written := spelling(column)) != "list":
            return parse(column[rows], written or "point", "Correct the cell.")[:, 0]
        texts = joined(category_texts(column[rows]))
        if proposal[column] is Tags:  # in any order
            texts = pa.array(["|".join(sorted(tags_of(cell))) for cell in texts.to_pylist()])
        codes = np.asarray(pc.dictionary_encode(texts).indices, np.float64)
        return np.where(is_missing(texts), np.nan, codes)

    if found := checks.copies_of_label(labels, values, range(len(columns))):
        names = [columns[number].name for number in found]
        listed = ",".join(names)
        remove = f"Leave it out with dataset.ignore=[{listed}]"
        raise checks.refuse_copy(columns[found[0]].origin, f"column {some(names)}", remove, listed)


def deciding_notes(proposal: Proposal, labels: Labels) -> list[str]:
    """A label may be cut from a number, as a sign is from a rating. It may also truly follow it."""
    rows = sampled(np.flatnonzero(labels.known))
    notes: list[str] = []
    for column in proposal if labels.kind == "classes" else ():
        if proposal[column] is Numbers and (written := spelling(column)) != "list":
            values = parse(column[rows], written or "point", "Correct the cell.")[:, 0]
            if checks.is_cut_from(values, labels.values[rows]):
                notes.append(
                    Caveat(
                        f"  WARNING: '{column.name}' alone decides the label. Unless it is known "
                        f"first, say dataset.ignore=[{column.name}]"
                    )
                )
    return notes


def learn_features(
    proposal: Proposal, training: np.ndarray, options: FileOptions
) -> list[Encoding]:
    return [
        encoder.fit(column, training, options).saved(column.name)
        for column, encoder in proposal.items()
    ]


def read_features(nodes: Nodes, encodings: list[Encoding], options: FileOptions) -> NodePart:
    """A row for every node, those without a row in the table included."""
    if encodings and nodes.table is None:
        raise UserError(
            f"The model needs a {nodes.kind} table with the column '{encodings[0]['name']}'. Add "
            "it, or name it in dataset.nodes."
        )
    features = encoded(nodes, encodings, options)
    return NodePart(len(nodes), features.width, features.chunks(len(nodes)))


def encoded(nodes: Nodes, encodings: list[Encoding], options: FileOptions) -> Encoded:
    by_name = {column.name: column for column in nodes.columns}
    pairs = []
    for encoding in encodings:
        encoder = Encoder.restored(encoding)
        column = by_name.get(encoding["name"])
        if column is None:
            column = nodes.require(encoding["name"], "a feature of the model")
        if options.trained_on:
            what = f"{column.origin}: column '{column.name}'"
            checks.check_unchanged(options, what, encoder.change(column))
        pairs.append((nodes.take(column, encoder.title).padded(len(nodes)), encoder))
    for column in list(nodes.columns):
        nodes.take(column, Caveat("not read by the model"))
    width = sum(encoder.width for _, encoder in pairs)

    def rows(part: slice) -> np.ndarray:
        out = np.empty((width, part.stop - part.start), np.float32)
        done = 0
        for column, encoder in pairs:
            with np.errstate(over="ignore"):  # the store names a value that is too large
                out[done : done + encoder.width] = encoder.encode(column, part).T
            done += encoder.width
        return out.T

    return Encoded(width, rows)
