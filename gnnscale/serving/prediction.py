"""What a trained run says: labels, embeddings, each source's best targets, or pairs' scores."""

from collections.abc import Iterator
from typing import cast

import pyarrow as pa
import torch
from torch import Tensor

from gnnscale.core.dataset import Examples
from gnnscale.core.time import seeds_at
from gnnscale.nn.pooling import PoolingHead
from gnnscale.serving.asking import Asked, Columns, asked, at_time, time_of
from gnnscale.serving.names import Named
from gnnscale.serving.request import USUAL_TOP, Question
from gnnscale.serving.trained import Trained
from gnnscale.serving.truth import joined_names
from gnnscale.store.source import PAIRS
from gnnscale.tasks import GraphTask, LinkTask
from gnnscale.tasks.objectives import MultiLabel, Regression, check_finite


@torch.no_grad()
def predictions(model: Trained, question: Question) -> Iterator[pa.Table]:
    if question.embeddings and model.subject in PAIRS:
        chunks = _embeddings_by_type(model, question)
    elif model.subject == "links" and not question.pairs:
        chunks = _top_lists(model, question)
    else:
        chunks = _answers(model, asked(model, question), question.embeddings)
    yield from map(pa.table, chunks)


def _answers(model: Trained, those: Asked, are_embeddings: bool) -> Iterator[Columns]:
    done = 0
    for rows in (_embeddings if are_embeddings else Trained.outputs)(model, those.examples):
        part = those[done : done + len(rows)]
        done += len(rows)
        if are_embeddings:
            yield part.ids(model) | _embedding_columns(rows)
        else:
            yield part.ids(model) | _prediction_columns(model, rows) | part.known(model)


def _top_lists(model: Trained, question: Question) -> Iterator[Columns]:
    parts = model.parts
    time = time_of(model, question)
    sources = _nodes(model, model.names.subject, question).nodes.to(parts.placement.home)
    lists = cast(LinkTask, model.task).best_targets(
        parts.network.head, parts.inference.encode, sources, question.top or USUAL_TOP, time
    )
    for *ends, ranks, scores in (map(Tensor.numpy, each) for each in lists):
        yield model.names.of_pairs(*ends) | {"rank": ranks, "score": scores}


def _nodes(model: Trained, named: Named, question: Question) -> Examples:
    nodes = torch.from_numpy(named.numbers(question.nodes))
    time = time_of(model, question)
    if time is None:
        return Examples(nodes)
    return at_time(model, nodes, time, bool(question.nodes), named is not model.names.subject)


def _embeddings_by_type(model: Trained, question: Question) -> Iterator[Columns]:
    """Listed ids are the sources'."""
    names = model.names
    for named in [names.subject] if question.nodes else names.types:
        examples = _nodes(model, named, question)
        done = 0
        for rows in _embeddings(model, examples) if len(examples) else ():
            ids = named(examples.nodes[done : done + len(rows)].numpy())
            done += len(rows)
            kind = {"type": pa.repeat(named.kind, len(ids))} if model.schema.types else {}
            yield {"id": ids} | _embedding_columns(rows) | kind


def _embeddings(model: Trained, examples: Examples) -> Iterator[Tensor]:
    parts = model.parts
    encode = parts.inference.encode
    examples = parts.placement.at_home(examples)
    if isinstance(model.task, GraphTask):
        return model.task.embeddings(cast(PoolingHead, parts.network.head), encode, examples)
    return encode(seeds_at(examples.nodes, examples.time), parts.network.embedding_depth)


def _embedding_columns(rows: Tensor) -> Columns:
    columns = rows.T.contiguous().numpy(force=True)
    return {f"embedding_{number}": column for number, column in enumerate(columns)}


def _prediction_columns(model: Trained, outputs: Tensor) -> Columns:
    if model.subject == "links":
        check_finite(outputs)
        return {"score": outputs[:, 0].contiguous().numpy()}
    objective = model.task.objective
    values = objective.values(outputs, model.decision)
    check_finite(values)
    by_class = zip(objective.classes, values.T.contiguous().numpy(), strict=True)
    if isinstance(objective, Regression):
        if len(objective.classes) == 1:
            return {"prediction": values[:, 0].numpy()}
        return {f"prediction_{name}": column for name, column in by_class}
    names = pa.array(objective.classes)
    said = objective.choices(outputs, model.decision).numpy()
    label = joined_names(names, said) if isinstance(objective, MultiLabel) else names.take(said)
    return {"prediction": label, **{f"probability_{name}": column for name, column in by_class}}
