"""Integrated gradients (Sundararajan, Taly and Yan, 2017), over all that one example reads."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor

from gnnscale import ops
from gnnscale.core.batch import Batch, Block
from gnnscale.core.dataset import Examples
from gnnscale.engine.infer import Inference
from gnnscale.errors import UserError
from gnnscale.sampling.blocks import exact_blocks
from gnnscale.tasks import Task

STEPS = 16
USUAL_ROWS = 2048  # of a type or of the edges, whose mean is where the path starts


class Shares(NamedTuple):
    """Of the score's rise from that of a graph in which every node and edge is the average one."""

    outputs: Tensor
    nodes: Tensor  # that the example reads, perhaps more than once each
    features: Tensor  # for each of those, and each of its columns
    own_rows: Tensor  # for each: its learned row and its known label
    edge_sources: Tensor
    edge_features: Tensor  # for each edge, and each of its columns
    example_features: Tensor
    evidence: Tensor
    work: int  # rows and edges that were computed


class Attribution:
    def __init__(self, inference: Inference, task: Task) -> None:
        self.inference = inference
        self.task = task
        data = inference.data
        types = data.schema.types
        spans = map(types.nodes_of, range(len(types.names))) if types else [range(data.graph.nodes)]
        self.usual = torch.stack([self._rows(_some(span)).mean(0).nan_to_num() for span in spans])
        edges = data.graph.edge_table
        rows = data.graph.edge_rows
        self.usual_edge = torch.zeros(0)
        if edges is not None and rows is not None:
            self.usual_edge = edges[rows[_some(range(len(rows)))]].mean(0).nan_to_num().cpu()

    def __call__(self, example: Examples, score_of: Callable[[Tensor], Tensor]) -> Shares:
        """`score_of` is given the example's outputs, and returns a weight for each."""
        network = self.inference.network
        device = self.inference.placement.device
        seeds, targets = self.task.as_targets(example)
        blocks = self._blocks(seeds)
        nodes = cast(Tensor, blocks[0].ids)
        types = self.inference.data.schema.types
        usual = self.usual[types.of(nodes).cpu() if types else [0]]
        has_edges = blocks[0].edge_table is not None
        tables = [cast(Tensor, each.edge_table)[each.edge_rows] for each in blocks if has_edges]
        given = {name: getattr(targets, name, None) for name in ("features", "evidence")}
        of_head = {name: value for name, value in given.items() if value is not None}
        ends = [self._rows(nodes), torch.ones(len(nodes), 1), *of_head.values(), *tables]
        ends = [each.to(device) for each in ends]
        starts = [torch.zeros_like(each) for each in ends]
        starts[0] += usual.to(device)
        for start in starts[len(ends) - len(tables) :]:
            start[:, : len(self.usual_edge)] = self.usual_edge.to(device)
        targets = ops.moved(targets, device)
        blocks = [ops.moved_block(block, device) for block in blocks]

        def outputs(features: Tensor, presence: Tensor, *rest: Tensor) -> Tensor:
            shown = blocks
            if tables:
                shown = list(map(_with_edge_features, blocks, rest[len(of_head) :]))
            own = example.nodes.flatten().to(device) if network.inputs.kinds.labels else None
            batch = Batch(shown, seeds, inputs=features, unlabelled=own, presence=presence)
            given = replace(targets, **dict(zip(of_head, rest, strict=False)))
            return self.task.apply(network.head, network(batch, features), given)[0]

        with torch.no_grad():
            answer = outputs(*ends)
        weights = score_of(answer)
        sums = [torch.zeros_like(each) for each in ends]
        # The steps are shorter near the start, where a norm turns fastest.
        for root in ((step + 0.5) / STEPS for step in range(STEPS)):
            point = [
                torch.lerp(start, end, root**2).requires_grad_()
                for start, end in zip(starts, ends, strict=True)
            ]
            with torch.enable_grad():
                slopes = torch.autograd.grad(outputs(*point) @ weights, point, allow_unused=True)
            for total, slope in zip(sums, slopes, strict=True):
                total += 0 if slope is None else 2 * root * slope
        features, presence, *rest = (
            (total * (end - start) / STEPS).cpu()
            for total, start, end in zip(sums, starts, ends, strict=True)
        )
        by_name = dict(zip(of_head, rest, strict=False))
        sources = [cast(Tensor, each.ids)[each.sources] for each in blocks if has_edges]
        return Shares(
            answer.cpu(),
            nodes.cpu(),
            features,
            presence[:, 0],
            torch.cat([nodes[:0], *sources]).cpu(),
            torch.cat(rest[len(of_head) :] or [torch.zeros(0, 0)]),
            by_name.get("features", torch.zeros(1, 0))[0],
            by_name.get("evidence", torch.zeros(1, 0))[0],
            sum(8 * block.table_rows + len(block.sources) for block in blocks),
        )

    def _blocks(self, seeds: Tensor) -> list[Block]:
        """Exactly what inference reads, over a table of only those rows."""
        inference = self.inference
        seeds = seeds.to(inference.placement.home)
        graph, rows, ids = next(inference.scopes_of(seeds))
        if len(rows) < len(seeds):
            raise UserError(
                "The example has more nodes than one batch of its sampler. Train with a larger "
                "sampler.batch_size, or with sampler=neighbor."
            )
        depth = inference.network.encoder.depth
        first, *rest = exact_blocks(graph, rows, depth, graph.weighted_degree, ids)
        blocks = [ops.compact(first)[0]]
        for block in rest:  # each one's table is the output of the one before
            blocks.append(replace(block, ids=blocks[-1].destination_ids))
        return blocks

    def _rows(self, nodes: Tensor) -> Tensor:
        features = self.inference.data.features
        return ops.take_rows(features, nodes.to(features.device)).to_dense().float().cpu()


def _some(span: range) -> Tensor:
    return torch.arange(span.start, span.stop, len(span) // USUAL_ROWS + 1).int()


def _with_edge_features(block: Block, table: Tensor) -> Block:
    return replace(block, edge_table=table, edge_rows=ops.arange(len(table), table))
