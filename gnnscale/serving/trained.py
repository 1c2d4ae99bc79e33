"""A run's best weights, on a graph."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from gnnscale.config.build import build
from gnnscale.core.dataset import Examples
from gnnscale.engine.ranks import Ranks
from gnnscale.errors import UserError
from gnnscale.jobs.summary import describe
from gnnscale.runs import checkpoint
from gnnscale.runs.folder import read_file
from gnnscale.runs.upgrade import upgraded_weights
from gnnscale.runtime.console import quietly, warn
from gnnscale.runtime.memory import Memory
from gnnscale.serving.names import Names
from gnnscale.serving.request import Request
from gnnscale.serving.transfer import (
    check_edges_remain,
    check_transfer,
    missing_edge_columns,
    with_rows_of,
)
from gnnscale.serving.truth import Truth
from gnnscale.tasks import EdgeTask, NodeTask
from gnnscale.tasks.decision import Decision
from gnnscale.tasks.pairs import PairTask
from gnnscale.tasks.scorers import CHUNK_PAIRS

MOST_KEPT = 2**27  # edges, and eight for each node, of a graph whose answers are made in advance


class Trained:
    keeps_answers = False
    kept: Tensor | None = None  # the output of each node of the labelled type

    def __init__(self, request: Request, device: torch.device) -> None:
        self.folder, self.schema, config, self.names_examples = request
        memory = Memory(None if config.hardware.on_gpu else config.hardware.budget)
        self.parts = build(config, Ranks(device=device), memory, trained_on=self.schema)
        self.request = request
        self.device = device
        self.is_strict = not config.dataset.options.get("accept_changes")
        self.folds: dict[int, Trained] = {}
        self.subject = self.parts.plan.task.kind.subject

    def load(self) -> None:
        """Read the graph, and check that the model fits it."""
        parts = self.parts
        folder = self.folder
        trained = self.schema
        weights = checkpoint.load(folder.best)
        describe(parts.config.dataset.name, parts.stored, self.subject)
        with suppress(UserError):  # the weights serve without a result
            result = folder.read_result()  # a killed run has none
            if result.status != "finished" if result else folder.state.exists():
                warn(f"{folder.path} has not finished, so these are its best weights so far.")
        structural = parts.plan.augmentation.structural_kind(parts.stored, trained)
        check_transfer(parts.stored, structural, trained)
        given = parts.stored.schema
        if self.is_strict and not trained.timeline:  # an earlier time has fewer
            check_edges_remain(given, trained)
        network = parts.network
        lacks_columns = given.mean_degree and given.edge_features != trained.edge_features
        if network.reads_edge_features and lacks_columns:
            raise missing_edge_columns(trained)
        with checkpoint.fitting(folder.best, folder.config):
            weights = upgraded_weights(weights, network.state_dict())
            if not network.inputs.nodes.is_empty:
                nodes = network.inputs.nodes
                weights = with_rows_of(nodes, weights, parts.stored, trained, self.is_strict)
            network.load_state_dict(weights)
        network.eval().requires_grad_(False)
        self.task = parts.task
        self.decision = self._decision()

    def keep_answers(self) -> None:
        """One pass now, where that is affordable, and each answer is then a look-up."""
        parts = self.parts
        graph = parts.data.graph
        self.keeps_answers = True
        if graph.clock or graph.edges + 8 * graph.nodes > MOST_KEPT:
            return
        if isinstance(self.task, PairTask):
            self.task.keep_scorer(parts.network.head, parts.inference.encode, parts.placement.home)
        elif isinstance(self.task, NodeTask):
            span = parts.stored.schema.labelled_nodes
            kept = parts.placement.table(len(span), len(self.schema.classes))
            done = 0
            for rows in self.outputs(Examples(torch.arange(span.start, span.stop).int())):
                kept[done : done + len(rows)] = rows
                done += len(rows)
            self.kept = kept

    def outputs(self, examples: Examples) -> Iterator[Tensor]:
        """The head's, for each example, on the host."""
        if not isinstance(self.task, EdgeTask):
            yield from self._outputs(examples)
            return
        folds = self.task.folds_of(examples.nodes)
        outputs = torch.empty(len(examples), len(self.schema.classes))
        for fold in folds.unique().tolist():
            places = (folds == fold).nonzero().squeeze(1)
            outputs[places] = torch.cat(list(self._without(fold)._outputs(examples[places])))
        yield from outputs.split(CHUNK_PAIRS)

    def for_example(self, example: Examples) -> "Trained":
        """On the graph that it may see."""
        if not isinstance(self.task, EdgeTask):
            return self
        return self._without(int(self.task.folds_of(example.nodes)))

    def _without(self, fold: int) -> "Trained":
        if fold < 0:
            return self
        if fold not in self.folds:
            other = Trained(self.request, self.device)
            other.parts.stored = self.parts.stored
            cast(EdgeTask, other.parts.task).fold = fold
            with quietly(), torch.random.fork_rng(devices=[]):
                other.load()
            if self.keeps_answers:
                other.keep_answers()
            self.folds[fold] = other
        return self.folds[fold]

    def _outputs(self, examples: Examples) -> Iterator[Tensor]:
        parts = self.parts
        if self.kept is not None:
            yield self.kept[examples.nodes - parts.stored.schema.labelled_nodes.start].cpu()
            return
        examples = parts.placement.at_home(examples)
        if isinstance(self.task, PairTask):
            chunks = self.task.pair_outputs(parts.network.head, parts.inference.encode, examples)
        else:
            chunks = parts.answers(self.task, examples)
        yield from map(Tensor.cpu, chunks)

    @cached_property
    def names(self) -> Names:
        return Names(self.parts.data)

    @cached_property
    def truth(self) -> Truth:
        return Truth(self.parts.stored, self.folder)

    def _decision(self) -> Decision | None:
        folder = self.folder
        if not self.task.objective.decides:
            return None
        if not folder.decision.exists():
            raise UserError(
                f"{folder.decision} is missing. This restores it: gnnscale resume {folder.path}"
            )
        return read_file(
            folder.decision, lambda path: Decision.from_json(json.loads(path.read_bytes()))
        )
