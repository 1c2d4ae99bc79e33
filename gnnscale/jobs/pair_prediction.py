"""What a run on pairs of nodes predicts: each source's best targets, or given pairs' answers."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gnnscale.config.build import Parts
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.errors import UserError
from gnnscale.jobs.transfer import listed_rows, missing_edge_columns
from gnnscale.store.ids import ids_of
from gnnscale.tasks.pairs import PairTask
from gnnscale.tasks.ranking import top_lists

Columns = dict[str, Any]


class Names:
    """The ids of the relation's two ends."""

    def __init__(self, data: Dataset) -> None:
        assert data.links is not None
        self.spans = data.links.sources, data.links.targets
        self.ids = [
            ids_of(data, span).cast(pa.large_string()).combine_chunks() for span in self.spans
        ]

    def __call__(self, *ends: Tensor) -> Columns:
        named = zip(("source", "target"), ends, self.ids, self.spans, strict=True)
        return {title: ids.take((end - span.start).numpy()) for title, end, ids, span in named}


@torch.no_grad()
def top_columns(parts: Parts, task: PairTask, count: int, listing: str | None) -> Iterator[Columns]:
    names = Names(parts.data)
    span, targets = names.spans
    rows = np.arange(len(span), dtype=np.int32)
    if listing is not None:
        rows = listed_rows(pa.chunked_array([names.ids[0]]).cast(pa.string()), listing)
    sources = torch.from_numpy(rows + np.int32(span.start))
    nodes = torch.cat([sources, torch.arange(targets.start, targets.stop, dtype=torch.int32)])
    scorer = task.scorer(parts.network.head, parts.inference.encode, nodes.to(parts.placement.home))
    check_finite(scorer.embeddings.table)
    for *ends, ranks, scores in top_lists(scorer, task.links, sources, count):
        yield names(*ends) | {"rank": ranks.numpy(), "score": scores.numpy()}


@torch.no_grad()
def pair_columns(
    parts: Parts, task: PairTask, path: Path | None, columns_of: Callable[[Tensor], Columns]
) -> Iterator[Columns]:
    """For the pairs in a file, or else for each row of the edge table."""
    from gnnscale.readers.tables.pairs import PairTable

    examples = parts.stored.listed
    if path is not None:
        table = PairTable(path, parts.data, "--pairs")
        own = table.features(parts.data) if task.own_features else None
        examples = Examples(table.pairs, features=own)
    if examples is None or not len(examples):
        raise UserError("The edge table has no rows to predict for. Name some with --pairs.")
    if task.own_features and examples.features is None:
        raise missing_edge_columns(parts.stored.schema)
    pairs = examples.nodes
    names = Names(parts.data)
    scorer = task.scorer(parts.network.head, parts.inference.encode, pairs.to(parts.placement.home))
    done = 0
    for outputs in scorer.outputs(examples):
        yield names(*pairs[done : done + len(outputs)].T) | columns_of(outputs.cpu())
        done += len(outputs)


def check_finite(values: Tensor) -> None:
    if len(values) and not torch.stack(values.aminmax()).isfinite().all():
        raise UserError(
            "The model's outputs are not finite. The graph's features are far outside those it "
            "was trained on; check their units."
        )
