"""Rank held-out edges among candidates, score those ranks, and list each source's best."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.graph import Graph
from gnnscale.core.links import Links
from gnnscale.core.options import Rule
from gnnscale.nn.pair_heads import DotHead
from gnnscale.runtime.console import track
from gnnscale.tasks.decision import Decision
from gnnscale.tasks.objectives import Judged, Objective
from gnnscale.tasks.scorers import ModelScorer, Scorer

CHUNK_SCORES = 2**22
FEWEST_FUSED = 64  # sources, for which it pays to repack the candidates
MOST_FUSED = 2**13
_METRIC = re.compile(r"mrr|roc_auc|average_precision|(hits|recall|ndcg)@[1-9]\d{0,5}")

LinkMetric = Annotated[
    str,
    Rule(
        "one of mrr, hits@K, recall@K, ndcg@K, roc_auc, average_precision",
        lambda value: bool(_METRIC.fullmatch(str(value))),
    ),
]

# What is kept of a held-out edge. A query's three columns follow, for each direction that it has.
SCORE, BEATEN, FALSE_PER_TRUE, QUERIES = range(4)
# Its rank among the non-edges; among those and its source's other held-out edges; their number.
RANK, POSITION, SIBLINGS = range(3)


def unknown_rows(scorer: Scorer, links: Links, sources: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Runs of sources and their scores, which are minus infinity where an edge carries messages."""
    first = links.targets.start
    for part in track(sources.split(max(8, CHUNK_SCORES // len(links.targets))), "Ranking"):
        scores = scorer.rows(part)
        rows = torch.arange(len(part))
        known = ops.in_edges(*links.targets_of(part))
        scores[ops.per_edge(known, rows), known.sources - first] = -torch.inf
        if not links.is_bipartite:
            scores[rows, part - first] = -torch.inf
        yield part, scores


def ranks_among_all(scorer: Scorer, links: Links, queries: Tensor, split: int) -> Tensor:
    """A query's columns for each of these edges of one split. No known edge is a candidate."""
    sources, order = queries[:, 0].sort(stable=True)
    distinct, rows = sources.unique_consecutive(return_inverse=True)
    out = torch.empty(len(queries), 3)
    done = 0
    for part, scores in unknown_rows(scorer, links, distinct) if len(queries) else ():
        apart = ops.in_edges(links.apart, part)
        owners = ops.per_edge(apart, torch.arange(len(part)))
        columns = apart.sources - links.targets.start
        is_sibling = apart.relation == split
        scores[owners[~is_sibling], columns[~is_sibling]] = -torch.inf
        indptr = torch.searchsorted(owners[is_sibling], torch.arange(len(part) + 1))
        span = slice(*torch.searchsorted(rows, torch.tensor([done, done + len(part)])).tolist())
        places = order[span]
        asked = torch.stack(
            [(rows[span] - done).int(), queries[places, 1] - links.targets.start], 1
        )
        out[places, :SIBLINGS] = ops.rank_in_rows(scores, asked, indptr, columns[is_sibling])
        out[places, SIBLINGS] = indptr.diff()[asked[:, 0]].float()
        done += len(part)
    return out


def against_negatives(scores: Tensor, negatives: Tensor, edges: int) -> Tensor:
    """The columns before the queries', for some of a split's so many `edges`."""
    scores = scores.contiguous()
    ascending = negatives.sort().values
    below = torch.searchsorted(ascending, scores)
    beaten = (below + torch.searchsorted(ascending, scores, right=True)) / (2 * len(negatives))
    return torch.stack([scores, beaten, (len(negatives) - below) / edges], 1)


class Listed(NamedTuple):
    sources: Tensor
    targets: Tensor
    ranks: Tensor  # from 1
    scores: Tensor


def listed(links: Links, sources: Tensor, best: Tensor, columns: Tensor) -> Listed:
    rows, places = (best != -torch.inf).nonzero().T
    targets = columns[rows, places] + links.targets.start
    return Listed(sources[rows], targets, places + 1, best[rows, places])


def top_lists(scorer: ModelScorer, links: Links, sources: Tensor, count: int) -> Iterator[Listed]:
    """The best that are not edges yet."""
    is_fused = isinstance(scorer.head, DotHead) and scorer.device == ops.HOST
    if is_fused and count < ops.LONG_LIST and len(sources) >= FEWEST_FUSED:
        lists = _top_of_products(scorer, links, sources, count)
    else:
        by_rows = unknown_rows(scorer, links, sources)
        lists = ((part, *ops.top_of_rows(scores, count)) for part, scores in by_rows)
    return (listed(links, *each) for each in lists)


def _top_of_products(
    scorer: ModelScorer, links: Links, sources: Tensor, count: int
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    head = cast(DotHead, scorer.head)
    for part in track(sources.split(MOST_FUSED), "Ranking"):
        known = ops.in_edges(*links.targets_of(part))
        owners = torch.arange(len(part) + 1) << 32
        keys = ops.per_edge(known, owners[:-1]) | known.sources
        if not links.is_bipartite:
            keys = ops.ascending(torch.cat([keys, owners[:-1] | part]))
        barred = Graph(torch.searchsorted(keys, owners), keys.int() - links.targets.start, False)
        rows = head.turned(scorer.embeddings.of(part, ops.HOST))
        best, columns = ops.top_of_products(rows, scorer.candidates, count, barred)
        yield part, best + head.bias, columns


class Ranking(Objective):
    """Its outputs are the columns above. A query that was not ranked has NaN."""

    def __init__(self, metric: str, has_lists: bool) -> None:
        self.metric = metric
        self.classes = ["link"]
        self.has_lists = has_lists  # whether edges are ranked among all candidates

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The share of non-edges that score higher, unless a score is no number."""
        return 1 - outputs[:, BEATEN] + 0 * outputs[:, SCORE]

    def score(self, metric: str, judged: Judged, decision: Decision | None) -> float | None:
        kept = judged.kept.double()
        if metric == "roc_auc":
            return float(kept[:, BEATEN].mean())
        if metric == "average_precision":
            scores = kept[:, SCORE].contiguous()
            true = 1 - torch.searchsorted(scores.sort().values, scores) / len(scores)
            return float((true / (true + kept[:, FALSE_PER_TRUE])).mean())
        queries = kept[:, QUERIES:].reshape(-1, 3)
        rank, position, siblings = queries[~queries[:, RANK].isnan()].T
        name, _, size = metric.partition("@")
        if name == "mrr":
            return float((1 / rank).mean())
        if name == "hits":
            return float((rank <= int(size)).double().mean())
        # A mean over sources, in which each of a source's edges has its share.
        gains = (position <= int(size)) / siblings
        if name == "ndcg":
            ideal = (1 / torch.arange(2, int(size) + 2).double().log2()).cumsum(0)
            gains *= (
                siblings / (position + 1).log2() / ideal[siblings.long().clamp(max=int(size)) - 1]
            )
        return float(gains.sum() / (1 / siblings).sum())

    def diagnostics(self, judged: Judged, decision: Decision | None) -> dict[str, Any]:
        sizes = [1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 500, 1000]
        return {
            "hits": {"k": sizes, "share": [self.score(f"hits@{k}", judged, None) for k in sizes]}
        }

    def _reported(self) -> tuple[str, ...]:
        of_lists = ("recall@20", "ndcg@20") if self.has_lists else ()
        return "mrr", "hits@1", "hits@10", "hits@100", *of_lists, "roc_auc", "average_precision"
