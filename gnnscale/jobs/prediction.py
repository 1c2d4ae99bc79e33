"""Apply a trained run to a graph, and write what it says."""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.config.build import Parts, build
from gnnscale.config.settings import Config
from gnnscale.core.dataset import Examples
from gnnscale.core.schema import Schema
from gnnscale.engine.ranks import Ranks
from gnnscale.errors import UserError
from gnnscale.jobs.machine import open_device
from gnnscale.jobs.pair_prediction import Columns, check_finite, pair_columns, top_columns
from gnnscale.jobs.summary import describe
from gnnscale.jobs.transfer import (
    check_edges_remain,
    check_transfer,
    listed_rows,
    missing_edge_columns,
    with_rows_of,
)
from gnnscale.nn.pooling import PoolingHead
from gnnscale.runs import checkpoint
from gnnscale.runs.folder import RunFolder, read_file
from gnnscale.runs.outputs import check_output
from gnnscale.runs.predictions import write_tables
from gnnscale.runs.upgrade import upgraded_weights
from gnnscale.runtime.memory import Memory
from gnnscale.store.ids import read_ids, read_set_ids
from gnnscale.store.source import PAIRS, Subject
from gnnscale.tasks.decision import Decision
from gnnscale.tasks.graph import GraphTask
from gnnscale.tasks.objectives import MultiLabel, Objective, Regression
from gnnscale.tasks.pairs import PairTask

USUAL_TOP = 10


class Question(NamedTuple):
    """The command's flags."""

    nodes: str | None = None
    embeddings: bool = False
    top: int | None = None
    pairs: Path | None = None


def predict(
    config: Config,
    folder: RunFolder,
    trained: Schema,
    output: Path,
    question: Question,
) -> int:
    """Returns the number of rows written."""
    listing = question.nodes
    hardware = config.hardware
    memory = Memory(None if hardware.on_gpu else hardware.budget)
    parts = build(config, Ranks(device=open_device(hardware)), memory, trained_on=trained)
    listed = [Path(listing)] if listing and os.path.isfile(listing) else []  # noqa: PTH113
    listed += [question.pairs] if question.pairs else []
    _check_question(question, parts.plan.task.kind.subject)
    check_output(output, [folder], [*parts.source.files(), *listed])
    weights = checkpoint.load(folder.best)
    describe(config.dataset.name, parts.stored, parts.plan.task.kind.subject)
    structural = parts.plan.augmentation.structural_kind(parts.stored, trained)
    check_transfer(parts.stored, structural, trained)
    is_strict = not config.dataset.options.get("accept_changes")
    if is_strict:
        check_edges_remain(parts.stored.schema, trained)
    network = parts.network
    given = parts.stored.schema
    if (
        network.reads_edge_features
        and given.mean_degree
        and given.edge_features != trained.edge_features
    ):
        raise missing_edge_columns(trained)
    with checkpoint.fitting(folder.best, folder.config):
        weights = upgraded_weights(weights, network.state_dict())
        if not network.inputs.nodes.is_empty:
            weights = with_rows_of(network.inputs.nodes, weights, parts.stored, trained, is_strict)
        network.load_state_dict(weights)

    decision = _decision_of(folder, parts.task.objective)
    return write_tables(output, map(pa.table, _answer(parts, question, decision)))


def _check_question(question: Question, subject: Subject) -> None:
    flags = [f"--{name}" for name, value in question._asdict().items() if value]
    if subject not in PAIRS and (question.top or question.pairs):
        raise UserError(f"{flags[-1]} is for a run with task=link or task=edge. Remove it.")
    if question.top and subject == "edges":
        raise UserError("--top is for a run with task=link. Name the pairs with --pairs.")
    if (question.pairs and len(flags) > 1) or (question.top and question.embeddings):
        raise UserError(f"{' and '.join(flags)} do not go together. Give one of them.")
    if subject == "edges" and flags == ["--nodes"]:
        raise UserError("A run with task=edge predicts for pairs. Name them with --pairs.")


def _answer(parts: Parts, question: Question, decision: Decision | None) -> Iterator[Columns]:
    task = parts.task
    if isinstance(task, GraphTask):
        return _by_set(parts, task, question, decision)
    if not isinstance(task, PairTask):
        outputs = _embeddings if question.embeddings else partial(_predictions, decision=decision)
        return _by_node(parts, None, question.nodes, outputs)
    if question.embeddings:
        return _embeddings_by_type(parts, question.nodes)
    if task.subject == "edges":
        columns_of = partial(_prediction_columns, objective=task.objective, decision=decision)
        return pair_columns(parts, task, question.pairs, columns_of)
    if question.pairs:
        return pair_columns(parts, task, question.pairs, _score_column)
    return top_columns(parts, task, question.top or USUAL_TOP, question.nodes)


def _score_column(outputs: Tensor) -> Columns:
    check_finite(outputs)
    return {"score": outputs[:, 0].contiguous().numpy()}


def _embeddings_by_type(parts: Parts, listing: str | None) -> Iterator[Columns]:
    """Listed ids are the sources'."""
    types = parts.stored.schema.types
    if types is None:
        yield from _by_node(parts, None, listing, _embeddings)
        return
    assert parts.data.links is not None
    kinds = (
        [types.relations[parts.data.links.relation].source] if listing else range(len(types.names))
    )
    for kind in kinds:
        for columns in _by_node(parts, kind, listing, _embeddings):
            yield columns | {"type": pa.repeat(types.names[kind], len(columns["id"]))}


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


def _by_node(
    parts: Parts,
    kind: int | None,
    listing: str | None,
    columns_of: Callable[[Parts, Tensor], Iterator[Columns]],
) -> Iterator[Columns]:
    """For the nodes of a type, by default the labelled one."""
    schema = parts.stored.schema
    span = (
        schema.labelled_nodes if kind is None or not schema.types else schema.types.nodes_of(kind)
    )
    ids = read_ids(parts.stored, kind)
    rows = np.arange(len(ids), dtype=np.int32) if listing is None else listed_rows(ids, listing)
    nodes = torch.from_numpy(rows + span.start).to(parts.placement.home)
    return _with_ids(ids, rows, columns_of(parts, nodes))


@torch.no_grad()
def _by_set(
    parts: Parts, task: GraphTask, question: Question, decision: Decision | None
) -> Iterator[Columns]:
    ids = read_set_ids(parts.stored)
    listing = question.nodes
    rows = np.arange(len(ids)) if listing is None else listed_rows(ids, listing, "graph")
    sets = cast(Examples, parts.data.listed)
    sets = ops.moved(
        sets if listing is None else sets[torch.from_numpy(rows)], parts.placement.home
    )
    if question.embeddings:
        head = cast(PoolingHead, parts.network.head)
        chunks = map(_embedding_columns, task.embeddings(head, parts.inference.encode, sets))
    else:
        columns_of = partial(_prediction_columns, objective=task.objective, decision=decision)
        chunks = map(columns_of, map(Tensor.cpu, parts.answers(task, sets)))
    yield from _with_ids(ids, rows, chunks)


def _with_ids(
    ids: pa.ChunkedArray, rows: np.ndarray, chunks: Iterator[Columns]
) -> Iterator[Columns]:
    texts = ids.cast(pa.large_string()).combine_chunks()
    done = 0
    for columns in chunks:
        count = len(next(iter(columns.values())))
        yield {"id": texts.take(rows[done : done + count]), **columns}
        done += count


def _embeddings(parts: Parts, nodes: Tensor) -> Iterator[Columns]:
    return map(_embedding_columns, parts.inference.encode(nodes, parts.network.embedding_depth))


def _embedding_columns(rows: Tensor) -> Columns:
    columns = rows.T.contiguous().numpy(force=True)
    return {f"embedding_{number}": column for number, column in enumerate(columns)}


def _predictions(parts: Parts, nodes: Tensor, decision: Decision | None) -> Iterator[Columns]:
    for outputs in parts.answers(parts.task, Examples(nodes)):
        yield _prediction_columns(outputs.cpu(), parts.task.objective, decision)


def _prediction_columns(
    outputs: Tensor, objective: Objective, decision: Decision | None
) -> Columns:
    values = objective.values(outputs, decision)
    check_finite(values)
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
