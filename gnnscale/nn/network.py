"""A model: its inputs, an encoder and a head."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal

from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.core.options import Options
from gnnscale.core.schema import Types
from gnnscale.core.table import Table
from gnnscale.core.traits import ModelTraits
from gnnscale.errors import UserError
from gnnscale.nn.encoder import Encoder, Exchange
from gnnscale.nn.heads import Head, NodeHead
from gnnscale.nn.inputs import Inputs
from gnnscale.nn.layer import Layer
from gnnscale.nn.norms import NormName
from gnnscale.nn.options import Depth, Dropout, InputDropout, Width
from gnnscale.nn.typed import Projection
from gnnscale.runtime.memory import Memory


def required(types: Types | None) -> Types:
    if types is None:
        raise UserError(
            "This model needs a typed graph, such as dataset=imdb. For a plain one, use model=gat "
            "or model=sage."
        )
    return types


class Network(nn.Module):
    """The keys that it does not know are its layers'."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        head: type[Head] = NodeHead,
        *,
        layer: type[Layer],
        hidden: Width = 128,
        layers: Depth = 2,
        dropout: Dropout = 0.0,
        input_dropout: InputDropout = 0.0,
        activation: Literal["relu", "elu"] = "relu",
        norm: NormName = None,
        residual: bool = False,
        per_relation: bool = False,  # whether a layer that can do without the types is given them
        **options: Any,
    ) -> None:
        super().__init__()
        self.layer_class = layer
        if layer.needs_types or per_relation:
            options["types"] = required(types)
        projection = Projection(types, hidden, dropout) if types and layer.uses_edges else None
        self.inputs = Inputs(input_dropout, projection)

        self.ends_in_embeddings = layer.has_own_activation or head.needs_embeddings
        widths = [hidden] * (layers - 1) + [hidden if self.ends_in_embeddings else outputs]
        sizes = pairwise([hidden if projection else inputs, *widths])
        self.encoder = Encoder(
            [layer(*size, number == layers - 1, **options) for number, size in enumerate(sizes)],
            [inputs, *widths],
            dropout,
            None if layer.has_own_activation else activation,
            norm,
            residual,
            layer.is_linear({**options, "per_relation": per_relation}) and projection is None,
        )
        self.head = head(hidden if self.ends_in_embeddings else None, outputs)

    @classmethod
    def layer_of(cls, options: Options) -> type[Layer] | None:
        """The class that takes the other keys. A subclass may fix it."""
        return options.get("layer")

    @classmethod
    def traits(cls, options: Options) -> ModelTraits:
        layer = cls.layer_of(options)
        assert layer is not None
        layer.check(options)
        is_linear = layer.is_linear(options)
        return ModelTraits(options["layers"], layer.uses_edges, is_linear, layer.needs_edge_ids)

    @property
    def uses_edges(self) -> bool:
        return self.layer_class.uses_edges

    @property
    def copies_edges(self) -> bool:
        """Whether a step may make a row for each edge, or read sizes back from a GPU."""
        return bool(self.encoder.layers[0].copies_edges or self.inputs.projection)

    @property
    def reads_sparse_features(self) -> bool:
        return bool(self.encoder.layers[0].is_fused) and self.inputs.projection is None

    @property
    def edge_floats(self) -> int:
        return max(layer.edge_floats for layer in self.modules() if isinstance(layer, Layer))

    @property
    def embedding_depth(self) -> int:
        """How many layers lead up to the embeddings."""
        if self.ends_in_embeddings:
            return self.encoder.depth
        if self.encoder.depth == 1:
            raise UserError(
                "A model of one layer has no embeddings. Train one with a hidden layer."
            )
        return self.encoder.depth - 1

    def view(self, data: Dataset, memory: Memory) -> Dataset:
        """The graph and features that the network reads, made from the dataset's."""
        if not self.uses_edges:
            return replace(data, graph=Graph.edgeless(data.graph.nodes))
        if self.layer_class.needs_edge_ids:
            return replace(data, graph=replace(data.graph, gives_edge_ids=True))
        return data

    def findings(self) -> dict[str, dict[str, float]]:
        """What the trained weights say, for the result."""
        return {}

    def forward(
        self,
        batch: Batch,
        features: Table,
        key: ops.Key | None = None,
        exchange: Exchange | None = None,
    ) -> Tensor:
        """The encoder's row for each seed, for the head. Without a key, nothing is dropped."""
        first, table = self.inputs(batch, features, key)
        return self.encoder([first, *batch.blocks[1:]], table, key, exchange)
