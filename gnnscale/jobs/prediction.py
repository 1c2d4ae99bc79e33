"""Apply a trained run to a graph, and write what it says."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gnnscale.config.build import Parts, build
from gnnscale.config.settings import Config
from gnnscale.core.dataset import Examples
from gnnscale.core.schema import Schema
from gnnscale.engine.ranks import Ranks
from gnnscale.errors import UserError
from gnnscale.jobs.machine import open_device
from gnnscale.jobs.summary import describe
from gnnscale.jobs.transfer import check_edges_remain, check_transfer, listed_rows, with_rows_of
from gnnscale.runs import checkpoint
from gnnscale.runs.folder import RunFolder, read_file
from gnnscale.runs.outputs import check_output
from gnnscale.runs.predictions import write_tables
from gnnscale.runs.upgrade import upgraded_weights
from gnnscale.runtime.memory import Memory
from gnnscale.store.ids import read_ids
from gnnscale.tasks.decision import Decision
from gnnscale.tasks.objectives import MultiLabel, Objective, Regression

Columns = dict[str, Any]


def predict(
    config: Config,
    folder: RunFolder,
    trained: Schema,
    output: Path,
    listing: str | None,
    embeddings: bool,
) -> int:
    """Returns the number of rows written."""
    hardware = config.hardware
    memory = Memory(None if hardware.on_gpu else hardware.budget)
    parts = build(config, Ranks(device=open_device(hardware)), memory, trained_on=trained)
    listed = [Path(listing)] if listing and os.path.isfile(listing) else []  # noqa: PTH113
    check_output(output, [folder], [*parts.source.files(), *listed])
    weights = checkpoint.load(folder.best)
    describe(config.dataset.name, parts.stored)
    structural = parts.plan.augmentation.structural_kind(parts.stored, trained)
    check_transfer(parts.stored, structural, trained)
    is_strict = not config.dataset.options.get("accept_changes")
    if is_strict:
        check_edges_remain(parts.stored.schema, trained)
    network = parts.network
    with checkpoint.fitting(folder.best, folder.config):
        weights = upgraded_weights(weights, network.state_dict())
        if not network.inputs.nodes.is_empty:
            weights = with_rows_of(network.inputs.nodes, weights, parts.stored, trained, is_strict)
        network.load_state_dict(weights)

    decision = _decision_of(folder, parts.task.objective)

    ids = read_ids(parts.stored)
    rows = np.arange(len(ids), dtype=np.int32) if listing is None else listed_rows(ids, listing)
    nodes = torch.from_numpy(rows + parts.stored.schema.labelled_nodes.start)
    nodes = nodes.to(parts.placement.home)
    chunks = _embeddings(parts, nodes) if embeddings else _predictions(parts, nodes, decision)
    write_tables(output, _with_ids(ids.cast(pa.large_string()).combine_chunks(), rows, chunks))
    return len(rows)


def _decision_of(folder: RunFolder, objective: Objective) -> Decision | None:
    if not objective.decides:
        return None
    if not folder.decision.exists():
        raise UserError(
            f"{folder.decision} is missing. This restores it: gnnscale resume {folder.path}"
        )
    return read_file(
        folder.decision, lambda path: Decision.from_json(json.loads(path.read_bytes()))
    )


def _with_ids(ids: pa.Array, rows: np.ndarray, chunks: Iterator[Columns]) -> Iterator[pa.Table]:
    done = 0
    for columns in chunks:
        table = pa.table(columns)
        yield table.add_column(0, "id", ids.take(rows[done : done + len(table)]))
        done += len(table)


def _embeddings(parts: Parts, nodes: Tensor) -> Iterator[Columns]:
    for rows in parts.inference.encode(nodes, parts.network.embedding_depth):
        columns = rows.T.contiguous().numpy(force=True)
        yield {f"embedding_{number}": column for number, column in enumerate(columns)}


def _predictions(parts: Parts, nodes: Tensor, decision: Decision | None) -> Iterator[Columns]:
    for outputs in parts.answers(parts.task, Examples(nodes)):
        yield _prediction_columns(outputs.cpu(), parts.task.objective, decision)


def _prediction_columns(
    outputs: Tensor, objective: Objective, decision: Decision | None
) -> Columns:
    values = objective.values(outputs, decision)
    if not values.isfinite().all():
        raise UserError(
            "The model's outputs are not finite. The graph's features are far outside those it "
            "was trained on; check their units."
        )
    by_class = zip(objective.classes, values.T.contiguous().numpy(), strict=True)
    if isinstance(objective, Regression):
        if len(objective.classes) == 1:
            return {"prediction": values[:, 0].numpy()}
        return {f"prediction_{name}": column for name, column in by_class}
    names = pa.array(objective.classes)
    said = objective.choices(outputs, decision).numpy()
    if isinstance(objective, MultiLabel):
        offsets = np.r_[0, said.sum(1).cumsum()]
        label = pc.binary_join(
            pa.ListArray.from_arrays(offsets, names.take(said.nonzero()[1])), ";"
        )
    else:
        label = names.take(said)
    return {"prediction": label, **{f"probability_{name}": column for name, column in by_class}}
