"""Score a trained run on labels or edges that it has not learned from."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.links import VAL
from gnnscale.core.time import ALWAYS
from gnnscale.engine.evaluation import evaluate
from gnnscale.engine.ranks import Ranks
from gnnscale.errors import UserError
from gnnscale.runtime.console import say, warn
from gnnscale.serving.asking import Asked, asked_pairs
from gnnscale.serving.request import Question
from gnnscale.serving.trained import Trained
from gnnscale.store.identity import is_known_by_ids
from gnnscale.store.labels import UNREAD
from gnnscale.tasks import LinkTask
from gnnscale.tasks.objectives import Judged


@torch.no_grad()
def scores(model: Trained, question: Question, takes_all: bool) -> dict[str, Any]:
    """With the keys of a run's result."""
    if question.pairs and model.subject != "links":
        raise UserError(
            "Here --pairs is for a run with task=link. Name the labelled rows with dataset.path "
            "or dataset.edges."
        )
    objective = model.task.objective
    baselines = {}
    if isinstance(model.task, LinkTask):
        data = model.task.tested_on(model.parts.data, _new_links(model, question, takes_all))
        (judged,) = evaluate(model.parts.inference, model.task, [data.test], Ranks())
        baselines = model.task.baselines(data)
    else:
        judged = _judged(model, takes_all)
    found = objective.scores(judged, model.decision)
    return {
        "metric": objective.metric,
        "test": found[objective.metric],
        "examples": len(judged.labels),
        "test_scores": found,
        "test_by_class": objective.by_class(judged, model.decision),
        "baselines": baselines,
    }


def _judged(model: Trained, takes_all: bool) -> Judged:
    truth = model.truth
    stored = model.parts.stored
    if not truth.is_labelled.any():
        why = next((note for note in stored.schema.notes if note.startswith(UNREAD)), None)
        raise UserError(
            f"There is nothing to score: {why or 'the graph has no labels'}. Give them as they "
            "were in training, in dataset.path or dataset.examples."
        )
    is_learned = truth.is_labelled & (truth.parts >= 0) & (truth.parts <= VAL)
    is_recognised = is_known_by_ids(stored) and model.folder.example_keys.exists()
    if not (is_recognised or is_learned.any()):
        warn("The run cannot tell which of these examples it was trained on, so all are scored.")
    rows = np.flatnonzero(truth.is_labelled & (takes_all | ~is_learned))
    if not len(rows):
        raise UserError(
            "The run was trained or validated on every labelled example here. Give newer ones, or "
            "score these anyway with --all."
        )
    if is_learned.any() and not takes_all:
        say(f"{is_learned.sum():,} examples of the run's training and validation are left out")
    examples = replace(Asked.of_rows(model, rows).examples, labels=truth.labels[rows])
    return evaluate(lambda _, each: model.outputs(each), model.task, [examples], Ranks())[0]


def _new_links(model: Trained, question: Question, takes_all: bool) -> Examples:
    """Those in a file; or in a timed graph, the events since the run's last one."""
    data = model.parts.data
    if not question.pairs and not data.graph.clock:
        raise UserError(
            "Which links are new? List those that the graph does not have yet in --pairs FILE."
        )
    last = ALWAYS if takes_all else model.schema.spec.get("last_event", ALWAYS)
    links = (
        asked_pairs(model, question, True).examples if question.pairs else _events_after(data, last)
    )
    if links.time is not None and (is_old := links.time <= last).any():
        say(f"{int(is_old.sum()):,} events up to the run's last one are left out")
        links = links[~is_old]
    if not len(links):
        raise UserError(
            "There is no event after the run's last one. Give newer ones, or score these anyway "
            "with --all."
        )
    return links


def _events_after(data: Dataset, last: float) -> Examples:
    assert data.links is not None and data.graph.clock is not None
    graph = data.graph.by_relation
    places = (data.graph.clock.edges > last).nonzero().squeeze(1)
    rows = torch.searchsorted(graph.indptr, places, right=True) - 1
    relations = len(graph.types.relations) if graph.types else 1
    is_own = rows % relations == data.links.relation
    pairs = torch.stack([graph.indices[places], (rows // relations).int()], 1)[is_own]
    return Examples(pairs, time=data.graph.clock.edges[places][is_own])
