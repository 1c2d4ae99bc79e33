"""Apply a trained run to a graph, and write what it says."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.assemble import (
    augmented,
    make_network,
    make_sampler,
    make_source,
    maker,
    structural_kind,
)
from gnnscale.config import Config
from gnnscale.data import store
from gnnscale.data.ids import read_ids
from gnnscale.data.summary import describe
from gnnscale.data.transfer import check_transfer, listed_rows
from gnnscale.engine import checkpoint
from gnnscale.engine.hardware import open_device
from gnnscale.engine.infer import Inference
from gnnscale.engine.meter import tune_allocator
from gnnscale.engine.placement import Placement
from gnnscale.errors import UserError
from gnnscale.graph import Dataset
from gnnscale.memory import parse_size
from gnnscale.records import RunFolder, replacing
from gnnscale.spreadsheet import FORMULA, NUMBER
from gnnscale.tasks import task_of


def predict(
    config: Config,
    folder: RunFolder,
    record: dict[str, Any],
    output: Path,
    nodes: str | None,
    embeddings: bool,
) -> int:
    """`record` is the run's dataset.json. Returns the number of rows written."""
    hardware, trained = config.hardware, record["about"]
    tune_allocator()
    ops.set_threads(hardware.threads)
    device = open_device(hardware.name, 0, hardware.precision, parse_size(hardware.memory or ""))
    source = make_source(config.dataset, trained)
    if output.resolve() in [path.resolve() for path in source.files()]:
        raise UserError(f"--output {output} is one of the graph's own files. Choose another name.")
    data = store.load(source)
    describe(config.dataset["name"], data)
    check_transfer(data, structural_kind(config.dataset, data), record)
    data = augmented(config.dataset | {"inductive": False}, data)
    data = replace(
        data,
        task=trained["task"],
        classes=trained["classes"],
        about=data.about | {"label_scale": trained.get("label_scale")},
    )

    network = make_network(config.model, data)
    try:
        network.load_state_dict(checkpoint.load(folder.best))
    except (RuntimeError, TypeError) as error:
        raise UserError(
            f"{folder.best} does not fit the model in {folder.config}. Restore both as the run "
            "wrote them."
        ) from error
    view = network.to(device).view(data)
    placement = Placement.choose(device, hardware.placement, [view])
    view, sampler = placement.hold(view), None
    if maker("sampler", config.sampler).func.evaluates_itself and network.uses_edges:  # type: ignore[attr-defined]
        sampler = make_sampler(config.sampler, network, view)
    inference = Inference(network, view, placement, sampler)

    ids, first = read_ids(data), data.about["subjects"][0]
    rows = np.arange(len(ids), dtype=np.int32) if nodes is None else listed_rows(ids, nodes)
    chunks = inference(
        torch.from_numpy(rows + first).to(placement.home),
        network.drop_classifier() if embeddings else None,
    )
    ids, columns = (
        ids.cast(pa.large_string()).combine_chunks(),
        _embedding_columns if embeddings else _prediction_columns,
    )
    _write(
        output,
        (
            pa.table({"id": ids.take(chunk.numpy(force=True) - first), **columns(data, out.cpu())})
            for chunk, out in chunks
        ),
    )
    return len(rows)


def _embedding_columns(data: Dataset, rows: Tensor) -> dict[str, Any]:
    return {f"embedding_{i}": column for i, column in enumerate(rows.T.contiguous().numpy())}


def _prediction_columns(data: Dataset, outputs: Tensor) -> dict[str, Any]:
    values, names = task_of(data).values(outputs), pa.array(data.classes)
    if not values.isfinite().all():
        raise UserError(
            "The model's outputs are not finite. The graph's features are far outside those it "
            "was trained on; check their units."
        )
    if data.task == "regression":
        return {"prediction": values[:, 0].numpy()}
    if data.task == "multilabel":
        said = (outputs > 0).numpy()
        lists = pa.ListArray.from_arrays(
            np.r_[0, said.sum(1).cumsum()], names.take(said.nonzero()[1])
        )
        label = pc.binary_join(lists, ";")
    else:
        label = names.take(outputs.argmax(1).numpy())
    by_class = zip(data.classes, values.T.contiguous().numpy(), strict=True)
    return {"prediction": label, **{f"probability_{name}": column for name, column in by_class}}


def _write(path: Path, tables: Iterator[pa.Table]) -> None:
    from pyarrow import csv, parquet

    is_csv = path.suffix.lower() == ".csv"
    tables = map(_inert, tables) if is_csv else tables
    first = next(tables)
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        replacing(path) as draft,
        (csv.CSVWriter if is_csv else parquet.ParquetWriter)(str(draft), first.schema) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)


def _inert(table: pa.Table) -> pa.Table:
    """Text that a spreadsheet would run gets a leading quote."""
    for i, column in enumerate(table.columns[:2]):
        if not pa.types.is_floating(column.type):
            runs = pc.and_not(
                pc.match_substring_regex(column, FORMULA), pc.match_substring_regex(column, NUMBER)
            )
            table = table.set_column(
                i,
                table.field(i),
                pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column),
            )
    return table
