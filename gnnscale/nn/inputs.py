"""A model's first stage: from the feature matrix to the first layer's table."""

from dataclasses import dataclass
from typing import cast

from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Batch, Block
from gnnscale.core.dataset import Dataset
from gnnscale.core.schema import Types
from gnnscale.core.table import Table
from gnnscale.nn.layer import glorot, zeros
from gnnscale.nn.nodes import LabelEmbedding, NodeRows
from gnnscale.nn.typed import NodeList, Projection
from gnnscale.transforms.quantiles import NormalScores, learn_knots
from gnnscale.transforms.walks import ReturnChances


@dataclass(frozen=True)
class InputKinds:
    """Each is the model's key of that name."""

    projection: bool = False
    ids: bool = False
    labels: bool = False
    quantiles: bool = False
    degree: bool = False
    walks: int = 0
    is_linear: bool = False  # no key: the rows are only what is asked for, with no ReLU


class PlainProjection(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = glorot(1, inputs, outputs)
        self.bias = zeros(outputs)

    def forward(self, features: Table, rows: NodeList, activation: ops.Activation) -> Tensor:
        return ops.linear(features, self.weight, self.bias, activation, rows.places)


class Inputs(nn.Module):
    """The features after dropout, or `dropout(relu(projection + id's row + known label's row))`."""

    def __init__(
        self,
        features: int,
        hidden: int,
        types: Types | None,
        kinds: InputKinds,
        dropout: float,
        hidden_dropout: float,
    ) -> None:
        super().__init__()
        self.kinds = kinds
        self.is_typed = types is not None
        self.dropout = dropout
        self.hidden_dropout = hidden_dropout
        features += kinds.degree + kinds.walks
        self.projection: nn.Module | None = None
        is_implied = bool(types or kinds.ids or kinds.labels) and not kinds.is_linear
        if kinds.projection or is_implied:
            self.projection = (
                Projection(types, hidden) if types else PlainProjection(features, hidden)
            )
        self.width = hidden if self.makes_rows else features
        self.nodes = NodeRows()

    @property
    def makes_rows(self) -> bool:
        return self.projection is not None or self.kinds.ids

    def fit(self, data: Dataset, keeps_labels: bool) -> None:
        """Take on what depends on the graph. A trained model's weights replace it."""
        kinds = self.kinds
        if kinds.ids:
            self.nodes.add_embeddings(data, self.width)
        if kinds.labels or keeps_labels:
            self.nodes.add_labels(data)
        if kinds.labels:
            self.label_embedding = LabelEmbedding(data.schema, self.width)
        if kinds.quantiles or kinds.degree:
            self.knots = nn.Buffer(learn_knots(data, kinds.quantiles, kinds.degree))

    def view(self, data: Dataset) -> Dataset:
        kinds = self.kinds
        if kinds.quantiles or kinds.degree:
            knots = self.knots.cpu()
            data = NormalScores.of(knots, kinds.quantiles, kinds.degree)(data, knots)
        return ReturnChances(kinds.walks)(data) if kinds.walks else data

    def forward(self, batch: Batch, features: Table, key: ops.Key | None) -> tuple[Block, Tensor]:
        """The first block and its table: the features themselves, unless rows must be made."""
        block = batch.blocks[0]
        if block.ids is None and key and self.dropout:
            block, _ = ops.trim_table(block, features)
        dropout = ops.Activation(dropout=self.dropout, key=key and key.fold(0), ids=block.ids)
        # A projection gathers its own rows, and learned ones need none.
        is_in_place = self.makes_rows and batch.inputs is None and not dropout.masks
        if is_in_place or (self.projection is None and self.kinds.ids):
            table = features
        elif batch.inputs is None:
            table = ops.drop_features(features, dropout, block.ids)
        else:
            table = ops.activate(batch.inputs, dropout)
        if not self.makes_rows:
            return block, cast(Tensor, table)  # sparse only for a layer that never looks
        block, places = ops.trim_table(block, table)
        if is_in_place and block.ids is not None:
            places = block.ids
        ids = ops.arange(block.table_rows, block.own) if block.ids is None else block.ids
        nodes = NodeList(ids, places, block.types, block.ids is None)
        presence = batch.presence
        if presence is not None and places is not None:
            presence = presence.index_select(0, places)
        return block, self.rows(table, nodes, batch.unlabelled, key and key.fold(-1), presence)

    def rows(
        self,
        table: Table,
        nodes: NodeList,
        unlabelled: Tensor | None = None,
        key: ops.Key | None = None,
        presence: Tensor | None = None,
    ) -> Tensor:
        def present(rows: Tensor, places: Tensor | slice = slice(None)) -> Tensor:
            return rows if presence is None else rows * presence[places]

        ids = nodes.ids
        activation = ops.Activation(not self.kinds.is_linear, self.hidden_dropout, key, ids)
        if self.projection is None:
            return ops.activate(present(self.nodes.embeddings_of(nodes)), activation)
        if not (self.kinds.ids or self.kinds.labels):
            return self.projection(table, nodes, activation)
        made = self.projection(table, nodes, ops.IDENTITY)
        if self.kinds.ids:
            made += present(self.nodes.embeddings_of(nodes))
        if self.kinds.labels:
            places, labels = self.nodes.labels_of(ids, unlabelled)
            made.index_add_(0, places, present(self.label_embedding(labels), places))
        return ops.activate(made, activation)
