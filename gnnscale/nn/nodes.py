"""What a model keeps for each node: a learned embedding, and its training label."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.dataset import Dataset
from gnnscale.core.schema import Schema
from gnnscale.nn.typed import NodeList

EMBEDDING_SCALE = 0.1


class NodeRows(nn.Module):
    """Each of its tensors has a row for each node, and follows the node's id to a newer graph."""

    def add_embeddings(self, data: Dataset, width: int) -> None:
        self._add_hashes(data)
        self.embeddings = nn.Parameter(torch.empty(data.graph.nodes, width))
        nn.init.normal_(self.embeddings, std=EMBEDDING_SCALE)

    def add_labels(self, data: Dataset) -> None:
        self._add_hashes(data)
        schema = data.schema
        nodes = data.graph.nodes
        self.is_labelled = nn.Buffer(torch.zeros(nodes, dtype=torch.bool))
        self.is_labelled[data.train.nodes] = True
        labels = data.train.labels
        assert labels is not None
        if schema.label_kind == "classes":
            self.labels = nn.Buffer(torch.zeros(nodes, dtype=torch.int32))
        else:
            kind = torch.uint8 if schema.label_kind == "multilabel" else torch.float64
            self.labels = nn.Buffer(torch.zeros(nodes, len(schema.classes), dtype=kind))
        if len(labels):
            self.labels[data.train.nodes] = labels.view(-1, *self.labels.shape[1:]).to(self.labels)

    def _add_hashes(self, data: Dataset) -> None:
        from gnnscale.store.ids import node_hashes  # it loads Arrow

        self.hashes = nn.Buffer(torch.from_numpy(node_hashes(data)))

    @property
    def is_empty(self) -> bool:
        return not hasattr(self, "hashes")

    def embeddings_of(self, nodes: NodeList) -> Tensor:
        """The gradient has only these rows, so that a step's cost follows its batch."""
        ids = nodes.ids
        if nodes.is_every_node:
            return self.embeddings
        return F.embedding(ids, self.embeddings, sparse=2 * len(ids) < len(self.embeddings))

    def labels_of(self, ids: Tensor, unlabelled: Tensor | None) -> tuple[Tensor, Tensor]:
        """The places in `ids` of the nodes whose labels may be read, and those labels."""
        places = self.is_labelled.index_select(0, ids).nonzero().squeeze(1)
        if unlabelled is not None:
            _, numbers = ops.relabel(unlabelled, ids[places], len(self.hashes))
            places = places[numbers >= len(unlabelled)]
        return places, self.labels[ids[places]]

    def rows_in(self, hashes: Tensor) -> Tensor:
        """Each node's row among those of another graph, or -1."""
        own = self.hashes.cpu()
        ascending, order = hashes.sort()
        places = torch.searchsorted(ascending[:-1], own)
        return order[places].where(ascending[places] == own, -1)

    def carried_over(self, saved: dict[str, Tensor]) -> dict[str, Tensor]:
        """Another graph's rows, for this one's nodes. A new node has zeros."""
        rows = self.rows_in(saved["hashes"])
        carried = {name: tensor[rows] for name, tensor in saved.items()}
        for tensor in carried.values():
            tensor[rows < 0] = 0
        return carried | {"hashes": self.hashes}


class LabelEmbedding(nn.Module):
    """Known labels as inputs (Shi et al., 2021)."""

    def __init__(self, schema: Schema, width: int) -> None:
        super().__init__()
        self.kind = schema.label_kind
        self.scale = schema.label_scale
        codes = len(schema.classes) * (1 if self.kind == "classes" else 2)
        self.weight = nn.Parameter(torch.empty(codes, width).normal_(std=EMBEDDING_SCALE))

    def forward(self, labels: Tensor) -> Tensor:
        if self.kind == "classes":
            return F.embedding(labels, self.weight)
        if self.scale is None:
            return torch.cat([labels == 1, labels == 0], 1).float() @ self.weight
        means, deviations = labels.new_tensor(self.scale).chunk(2)
        standard = (labels - means) / deviations.where(deviations > 0, 1)
        return torch.cat([standard.nan_to_num(), ~labels.isnan()], 1).float() @ self.weight
