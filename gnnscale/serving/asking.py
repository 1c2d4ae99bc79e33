"""Which examples a question is about."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
import torch

from gnnscale.core.dataset import Examples
from gnnscale.core.graph import Clock
from gnnscale.core.schema import Timeline
from gnnscale.errors import UserError
from gnnscale.readers.tables.pairs import PairTable
from gnnscale.readers.tables.times import one_time
from gnnscale.runtime.console import warn
from gnnscale.serving.request import Question
from gnnscale.serving.trained import Trained
from gnnscale.serving.transfer import missing_edge_columns
from gnnscale.store.source import PAIRS

Columns = dict[str, Any]


@dataclass(frozen=True)
class Asked:
    examples: Examples
    rows: np.ndarray | None = None  # as `Truth` has them, where they are the graph's own

    def __getitem__(self, places: slice) -> "Asked":
        return Asked(self.examples[places], None if self.rows is None else self.rows[places])

    @classmethod
    def of_rows(cls, model: Trained, rows: np.ndarray) -> "Asked":
        listed = model.parts.stored.listed
        places = torch.from_numpy(rows)
        return cls(Examples(places.int()) if listed is None else listed[places], rows)

    def ids(self, model: Trained) -> Columns:
        nodes = self.examples.nodes.numpy()
        if model.subject in PAIRS:
            return model.names.of_pairs(*nodes.T)
        return {
            "id": model.names.subject(cast(Any, self.rows) if model.subject == "graphs" else nodes)
        }

    def known(self, model: Trained) -> Columns:
        """Each one's split, label and time."""
        columns = {} if self.rows is None else model.truth.columns(self.rows)
        if (time := self.examples.time) is not None:
            columns["time"] = time.numpy()
            if cast(Timeline, model.schema.timeline).are_dates:
                columns["time"] = pa.array((time * 1e3).round().long().numpy(), pa.timestamp("ms"))
        return columns


def time_of(model: Trained, question: Question) -> float | None:
    """By default, after the last row."""
    schema = model.parts.stored.schema
    if question.time is None:
        return schema.timeline.end if schema.timeline else None
    if schema.timeline is None:
        raise UserError("--time is for a run with dataset.time. Remove it.")
    return one_time(question.time, "--time", schema.timeline.are_dates, schema.spec["dates"])


def asked(model: Trained, question: Question) -> Asked:
    time = time_of(model, question)
    listed = model.parts.stored.listed
    if model.subject in PAIRS:
        return asked_pairs(model, question)
    if question.time is not None and model.names_examples:
        raise UserError("dataset.examples has times of its own. Remove it, or remove --time.")
    numbers = model.names.subject.numbers(question.nodes)
    if time is None:
        return Asked.of_rows(model, numbers)
    if listed is None or question.time is not None or not _asks_for_listed(model):
        return Asked(at_time(model, torch.from_numpy(numbers), time, question.nodes is not None))
    own = Asked.of_rows(model, np.flatnonzero(np.isin(listed.nodes.numpy(), numbers)))
    if not len(own.examples):
        raise UserError("--nodes: no example is of those nodes. Give a time, with --time.")
    times = cast(torch.Tensor, own.examples.time)
    return replace(own, examples=replace(own.examples, time=times.where(times.isfinite(), time)))


def _asks_for_listed(model: Trained) -> bool:
    """Rows that are events have their own times. A table of examples must be named anew."""
    return model.names_examples or not model.schema.spec["examples"]


def at_time(
    model: Trained, nodes: torch.Tensor, time: float, are_named: bool, may_be_none: bool = False
) -> Examples:
    """Those that were there by then. One that is named may be new."""
    there_from = cast(Clock, model.parts.data.graph.clock).nodes[nodes]
    if not are_named:
        nodes = nodes[there_from < time]
    else:
        _check_there(model, nodes, torch.tensor(time, dtype=torch.float64))
    if not len(nodes) and not may_be_none:
        raise UserError("The graph has no such node before that time. Give a later --time.")
    return Examples(nodes, time=torch.full((len(nodes),), time, dtype=torch.float64))


def _check_there(model: Trained, nodes: torch.Tensor, time: torch.Tensor) -> None:
    """One with no row has nothing of its own to give away."""
    spec = model.parts.stored.schema.spec
    there_from = cast(Clock, model.parts.data.graph.clock).nodes[nodes]
    for named in model.names.types:
        if named.kind in (*spec["times"], *spec["dated_by"]):
            is_early = (there_from > time) & there_from.isfinite()
            is_early &= (nodes >= named.span.start) & (nodes < named.span.stop)
            if is_early.any():
                name = named(nodes[is_early][:1].numpy())[0]
                raise UserError(f"The row of {name} is later than the time asked for. Ask later.")


def asked_pairs(model: Trained, question: Question, are_links: bool = False) -> Asked:
    """Those in a file, or else each row of the edge table."""
    data = model.parts.data
    time = time_of(model, question)
    has_columns = bool(model.schema.example_features)
    if question.pairs is None:
        if data.listed is None or not len(data.listed):
            raise UserError("The edge table has no rows to predict for. Name some with --pairs.")
        if has_columns and data.listed.features is None:
            raise missing_edge_columns(data.schema)
        if question.time is not None:
            raise UserError("Each row has its own time. Name pairs for --time with --pairs.")
        return Asked.of_rows(model, np.arange(len(data.listed)))
    table = PairTable(
        question.pairs, data, "--pairs", [each.ids for each in model.names.ends], are_links
    )
    if are_links:
        table.check_are_links()
        if table.unknown:
            warn(f"{table.unknown:,} pairs name a node that the graph lacks, and are left out.")
        if time is not None and table.time is None:
            raise UserError(f"{question.pairs} needs each link's time. Add a column 'time'.")
    own = table.features(data, not model.is_strict) if has_columns else None
    examples = Examples(table.pairs, features=own)
    if time is None:
        return Asked(examples)
    times = torch.full((len(examples),), time, dtype=torch.float64)
    if question.time is None and (given := table.times(data)) is not None:
        times = given.where(~given.isnan(), time)
    _check_there(model, table.pairs, times.unsqueeze(1))
    return Asked(replace(examples, time=times))
