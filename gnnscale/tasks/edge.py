"""A class or a number for each row of the edge table."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.dataset import Dataset, Examples
from gnnscale.core.options import Name
from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.nn import Head
from gnnscale.nn.options import Width
from gnnscale.tasks.noise import Draw
from gnnscale.tasks.objectives import Judged
from gnnscale.tasks.options import Metric, Positive, Threshold
from gnnscale.tasks.pairs import APART_SHARE, HeadName, Pairs, PairTask
from gnnscale.transforms.holdout import HoldOut
from gnnscale.transforms.relations import keys_of, relation_named

SHRINKAGE = 5  # rows that a node's mean is taken to have had at the overall one


class EdgeTask(PairTask):
    """Rows that repeat a pair are each an example, and together one edge."""

    subject = "edges"
    fold: int | None = None  # of the edges, that a trained model is not to see

    def __init__(
        self,
        schema: Schema,
        relation: Name | None = None,
        metric: Metric = None,
        threshold: Threshold = None,
        positive: Positive = None,
        head: HeadName = "common",
        head_width: Width = 64,
        hide: bool = True,
        baselines: bool = True,
    ) -> None:
        super().__init__(schema, metric, threshold, positive, baselines)
        self.set_up(schema, relation, head, head_width, hide)

    def dataset(self, stored: Dataset) -> Dataset:
        relation = relation_named(stored.schema, self.relation)
        if self.predicts:
            return HoldOut(relation, keeps_all=True, fold=self.fold)(stored)
        if stored.train.nodes.ndim != 2:
            raise UserError(
                "task=edge needs an edge table with a column of labels. Use dataset=files, and "
                "name the column with dataset.label."
            )
        data = HoldOut(relation, apart_share=APART_SHARE * self.learns_apart)(stored)
        assert data.links is not None
        train = stored.train
        if self.learns_apart:
            train = train[ops.find_edges(data.links.apart, *train.nodes.T) >= 0]
        return replace(data, train=train, val=stored.val, test=stored.test)

    def folds_of(self, pairs: Tensor) -> Tensor:
        """A pair must not see its own edge, as it never did in training. -1 where it has none."""
        links = self.links
        is_edge = ops.find_edges(*links.targets_of(pairs[:, 0]), pairs[:, 1]) >= 0
        folds = HoldOut(links.relation).folds_of(keys_of(pairs.numpy(), is_undirected=False))
        return torch.from_numpy(folds.astype("int8")).where(is_edge & self.hides, -1)

    def targets(self, chosen: Examples, draw: Draw) -> Pairs:
        edges = chosen.nodes
        return Pairs(
            edges,
            chosen.labels,
            features=chosen.features,
            edges=edges,
            evidence=self.evidence_of(edges),
        )

    def loss(self, head: Head, h: Tensor, targets: Examples, seed_weight: Tensor | None) -> Tensor:
        assert targets.labels is not None
        return self.objective.losses(self.apply(head, h, targets), targets.labels).mean()

    def baselines(self, data: Dataset) -> dict[str, float | None]:
        """Also from the mean label of the source's rows, of the target's, and of both."""
        objective = self.objective
        overall = objective.codes(cast(Tensor, data.train.labels)).nanmean(0)
        scores = super().baselines(data)
        for name, offset in self.offsets(data, overall).items():
            kept = objective.kept(objective.outputs_for(overall + offset))
            scores[name] = objective.score(
                objective.metric, Judged(kept, cast(Tensor, data.test.labels), 0), None
            )
        return scores

    def offsets(self, data: Dataset, overall: Tensor) -> dict[str, Tensor]:
        """From that mean, for each test row."""
        residuals = (self.objective.codes(cast(Tensor, data.train.labels)) - overall).nan_to_num()
        nodes = data.graph.nodes

        def means(end: int, values: Tensor) -> Tensor:
            ends = data.train.nodes[:, end]
            sums = values.new_zeros(nodes, values.shape[1]).index_add_(0, ends, values)
            return sums / (ends.bincount(minlength=nodes).unsqueeze(1) + SHRINKAGE)

        of_sources, of_targets = means(0, residuals), means(1, residuals)
        beyond_targets = means(0, residuals - of_targets[data.train.nodes[:, 1]])
        sources, targets = data.test.nodes.T
        return {
            "source_mean": of_sources[sources],
            "target_mean": of_targets[targets],
            "both_means": of_targets[targets] + beyond_targets[sources],
        }
