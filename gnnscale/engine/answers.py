"""A trained model's answers: its network's outputs, corrected and smoothed if it says so."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscale.core.dataset import Examples
from gnnscale.core.graph import Graph
from gnnscale.engine.infer import Inference
from gnnscale.engine.placement import HOST
from gnnscale.tasks import Task
from gnnscale.transforms.propagation import spread

SPREADS = 20  # after which a share of 0.8 has all but settled
LEAST_CHANCE = 1e-6


@dataclass
class Answers:
    inference: Inference
    graph: Graph  # the dataset's own, which a network's view may have dropped
    classes: int

    def __call__(self, task: Task, examples: Examples) -> Iterator[Tensor]:
        """Each example's output, in order, a chunk at a time."""
        if not self.inference.network.smooths:
            yield from self._unleaked(task, examples)
            return
        chances = self._corrected_and_smoothed(task)
        for nodes in examples.nodes.cpu().split(self._chunk_rows(chances)):
            yield chances[nodes].clamp(min=LEAST_CHANCE).log()

    def _unleaked(self, task: Task, examples: Examples) -> Iterator[Tensor]:
        """A training node's own label is hidden as it was in training, with half of the others."""
        inference = self.inference
        inputs = inference.network.inputs
        if not inputs.kinds.labels:
            yield from inference(task, examples)
            return
        nodes = examples.nodes
        is_labelled = inputs.nodes.is_labelled.to(nodes.device)
        halves = (inputs.nodes.hashes.to(nodes.device) >> 8 & 1).where(is_labelled, -1)
        hidden = []
        for half in (0, 1):
            places = (halves[nodes] == half).nonzero().squeeze(1)
            if len(places):
                without = replace(inference, unlabelled=(halves == half).nonzero().squeeze(1).int())
                hidden.append((places, torch.cat(list(without(task, examples[places])))))
        done = 0
        for chunk in inference(task, examples):
            for places, outputs in hidden:
                is_here = (places >= done) & (places < done + len(chunk))
                chunk[places[is_here] - done] = outputs[is_here]
            done += len(chunk)
            yield chunk

    def _corrected_and_smoothed(self, task: Task) -> Tensor:
        """Huang et al., 2021: the known errors are spread, and then the known labels."""
        network = self.inference.network
        candidates = self.inference.data.schema.labelled_nodes
        nodes = torch.arange(candidates.start, candidates.stop, dtype=torch.int32)
        chances = self._table().zero_()
        done = candidates.start
        for chunk in self._unleaked(task, Examples(nodes.to(self.inference.placement.home))):
            chances[done : done + len(chunk)] = chunk.softmax(1)
            done += len(chunk)
        known = network.inputs.nodes.is_labelled.cpu().nonzero().squeeze(1)
        truth = F.one_hot(network.inputs.nodes.labels.cpu()[known].long(), chances.shape[1]).float()
        if network.correction and len(known):
            errors = self._table().zero_()
            errors[known] = truth - chances[known]
            usual_size = float(errors[known].abs().sum(1).mean())
            size = self._chunk_rows(chances)
            spread_errors = self._spread(errors, network.correction).split(size)
            for rows, error in zip(chances.split(size), spread_errors, strict=True):
                rows.add_(usual_size * F.normalize(error, 1, eps=1e-3 * usual_size + 1e-12))
        chances[known] = truth
        return self._spread(chances, network.smoothing) if network.smoothing else chances

    def _spread(self, start: Tensor, share: float) -> Tensor:
        """Towards the Z for which Z = share ÂZ + (1 - share) start."""
        table = start
        spare = [self._table(), self._table()]
        for number in range(SPREADS):
            out = spare[number % 2]
            done = 0
            for rows in spread(self.graph, table, "gcn", self.inference.placement.memory):
                span = slice(done, done + len(rows))
                torch.lerp(start[span], rows, share, out=out[span])
                done = span.stop
            table = out
        return table

    def _table(self) -> Tensor:
        placement = replace(self.inference.placement, home=HOST)
        return placement.table(self.graph.nodes, self.classes)

    def _chunk_rows(self, table: Tensor) -> int:
        return self.inference.placement.memory.chunk_floats // (4 * table.shape[1]) + 1
