"""The relation whose edges a task predicts or labels, and what is known of it."""

from functools import cached_property

import torch
from torch import Tensor

from gnnscale.core.graph import Graph

TRAIN, VAL, TEST = range(3)


class Links:
    """It stays on the host, wherever the dataset goes."""

    def __init__(
        self,
        messages: Graph,
        neighbours: Graph,
        apart: Graph,
        relation: int,
        reverse: int,
        sources: range,
        targets: range,
    ) -> None:
        self.messages = messages  # the graph less the edges that are `apart`
        self.neighbours = neighbours  # of that, the relation alone, as a plain undirected graph
        # A row for each source: its targets that carry no message, with their split as `relation`.
        self.apart = apart
        self.relation = relation  # in `messages`, from sources to targets
        self.reverse = reverse  # and back
        self.sources = sources
        self.targets = targets

    @property
    def is_undirected(self) -> bool:
        return self.relation == self.reverse

    @property
    def is_bipartite(self) -> bool:
        return self.sources != self.targets

    @cached_property
    def edges(self) -> int:
        """Those that carry messages. An undirected one counts once."""
        every = torch.arange(self.targets.start, self.targets.stop)
        return int(degrees_of(*self.sources_of(every)).sum()) // (1 + self.is_undirected)

    @property
    def mean_degree(self) -> float:
        """How many sources a target has in `messages`."""
        return self.edges * (1 + self.is_undirected) / len(self.targets)

    def targets_of(self, sources: Tensor) -> tuple[Graph, Tensor]:
        """A graph, and the rows of it that list these sources' targets in `messages`."""
        return self._rows(sources, self.reverse)

    def sources_of(self, targets: Tensor) -> tuple[Graph, Tensor]:
        return self._rows(targets, self.relation)

    def rows_of(self, nodes: Tensor, relation: int) -> Tensor:
        """Those that list the nodes' incoming edges of that relation."""
        types = self.messages.types
        return nodes.contiguous() if types is None else nodes * len(types.relations) + relation

    def _rows(self, nodes: Tensor, relation: int) -> tuple[Graph, Tensor]:
        graph = self.messages if self.messages.types is None else self.messages.by_relation
        return graph, self.rows_of(nodes, relation)


def degrees_of(graph: Graph, rows: Tensor) -> Tensor:
    return graph.indptr[rows + 1] - graph.indptr[rows]
