"""Whether a trained model can be applied to a graph, and to which of its nodes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnscale.data.reading import reading
from gnnscale.data.store import types_of
from gnnscale.data.structural import share_of_landmarks
from gnnscale.errors import UserError
from gnnscale.graph import Dataset


def check_transfer(data: Dataset, structural: str | None, record: dict[str, Any]) -> None:
    """`record` is the run's dataset.json; `structural` is what this graph is to be given."""
    trained = record["about"]
    if structural != record["structural"] and (data.features.shape[1] or record["structural"]):
        raise UserError(
            f"The model was trained on {record['structural'] or 'the given'} features, not "
            f"{structural or 'these'}. Remove dataset.features."
        )
    ours, theirs = (
        types and replace(types, starts=[]) for types in (data.graph.types, types_of(trained))
    )
    if ours != theirs:
        wanted, given = (
            {*map(types.title, types.relations)} if types else set() for types in (theirs, ours)
        )
        lacks, adds = ", ".join(sorted(wanted - given)), ", ".join(sorted(given - wanted))
        difference = (
            f"lacks {lacks}"
            if lacks
            else f"adds {adds}"
            if adds
            else "has other feature widths, or another order of types"
        )
        raise UserError(
            f"This graph {difference}. The model needs the types and relations that it was "
            "trained on."
        )
    if trained["weighted"] != data.about["weighted"]:
        fix = (
            "Name their column with dataset.weight."
            if trained["weighted"]
            else "Say dataset.weight=false."
        )
        raise UserError(
            f"The model was trained {'with' if trained['weighted'] else 'without'} edge weights, "
            f"unlike this graph. {fix}"
        )
    if not record["structural"] and data.features.shape[1] != record["features"]:
        raise UserError(
            f"The model was trained on {record['features']:,} features, but this graph has "
            f"{data.features.shape[1]:,}. Give it in the same form."
        )
    if structural == "node2vec" and data.about["structure"] != trained["structure"]:
        raise UserError(
            "The model reads node2vec features, which mean something only on the graph they were "
            "learned on, and this graph differs. Train again on it, or train with "
            "dataset.features=fastrp, which carries over."
        )
    if structural and share_of_landmarks(data, record["landmarks"]) < 0.5:
        raise UserError(
            f"The model reads {structural} features, which follow from the nodes' ids, and most "
            "of the training graph's ids are not in this one. Train again on this graph."
        )


def listed_rows(ids: pa.ChunkedArray, listing: str) -> np.ndarray:
    """The rows of the distinct ids in a file, one a line, or joined by commas."""
    is_file = len(listing) < 256 and Path(listing).is_file()
    with reading(Path(listing), "UTF-8 text with an id on each line"):
        words = Path(listing).read_text("utf-8-sig").splitlines() if is_file else listing.split(",")
    wanted = list(
        dict.fromkeys(
            filter(None, (word.strip().removeprefix('"').removesuffix('"') for word in words))
        )
    )
    rows = np.asarray(pc.index_in(pa.array(wanted, pa.string()), ids).fill_null(-1))
    # A file of ids may start with a header.
    if is_file and len(rows) and rows[0] < 0 and wanted[0].lower().endswith(("id", "node")):
        wanted, rows = wanted[1:], rows[1:]
    if not len(rows) or rows.min() < 0:
        unknown = (
            f"'{wanted[rows.argmin()]}' is neither a node's id nor a file"
            if len(rows)
            else "It lists no id"
        )
        raise UserError(f"--nodes: {unknown}. Give ids as they are in the graph's tables.")
    return rows.astype(np.int32)
