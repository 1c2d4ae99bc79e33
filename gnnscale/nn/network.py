"""A model: its inputs, an encoder and a head."""

import inspect
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.dataset import Dataset, EdgeFeatures
from gnnscale.core.graph import Graph
from gnnscale.core.options import Auto, Options, Rate, whole
from gnnscale.core.schema import Schema, Types
from gnnscale.core.table import Table
from gnnscale.core.time import TIME_FEATURES
from gnnscale.core.traits import ModelTraits
from gnnscale.errors import UserError
from gnnscale.nn.edges import WithEdgeMean
from gnnscale.nn.encoder import Encoder, Exchange
from gnnscale.nn.heads import HeadMaker, NodeHead
from gnnscale.nn.inputs import InputKinds, Inputs
from gnnscale.nn.layer import Layer
from gnnscale.nn.norms import NormName
from gnnscale.nn.options import Depth, Dropout, InputDropout, Width
from gnnscale.runtime.memory import Memory

NEED_EDGES = ("projection", "ids", "labels", "degree", "walks")


def _edge_features(data: Dataset, options: Options) -> bool:
    layer = options.get("layer")
    if not layer or not edge_width_of(data.schema):
        return False
    is_able = layer.uses_edges and not (layer.has_own_activation or layer.needs_types)
    return bool(layer.reads_edge_features(options) or (data.schema.timeline and is_able))


def edge_width_of(schema: Schema) -> int:
    """In a timed graph, an edge's age is among its features."""
    return schema.edge_features + (TIME_FEATURES if schema.timeline else 0)


def required(types: Types | None) -> Types:
    if types is None:
        raise UserError(
            "This model needs a typed graph, such as dataset=imdb. For a plain one, use model=gat "
            "or model=sage."
        )
    return types


class Network(nn.Module):
    """The keys that it does not know are its layers'."""

    task_options: ClassVar[Options] = {}  # what its paper makes of a task's `auto` keys
    has_linear_inputs: ClassVar[bool] = False  # whether its first rows pass through no ReLU
    precomputes: ClassVar[bool] = False  # whether it reads something that was made from the edges
    is_for_nodes: ClassVar[bool] = False  # and for no other task

    def __init__(
        self,
        inputs: int,
        outputs: int,
        types: Types | None = None,
        head: HeadMaker = NodeHead,
        *,
        layer: type[Layer],
        hidden: Width = 128,
        layers: Depth = 2,
        dropout: Dropout = 0.0,
        input_dropout: InputDropout = 0.0,
        activation: Literal["relu", "elu"] = "relu",
        norm: NormName = None,
        residual: bool = False,
        learned_residual: bool = False,
        classifier: bool = False,
        projection: bool = False,
        ids: bool = False,
        labels: bool = False,
        quantiles: bool = False,
        degree: bool = False,
        walks: Annotated[int, whole(0, 64)] = 0,
        edge_features: Annotated[bool, Auto(_edge_features)] = False,
        edge_width: int = 0,  # the run gives it
        correction: Rate = 0.0,
        smoothing: Rate = 0.0,
        per_relation: bool = False,  # whether a layer that can do without the types is given them
        **options: Any,
    ) -> None:
        super().__init__()
        self.layer_class = layer
        self.correction = correction
        self.smoothing = smoothing
        if layer.needs_types or per_relation:
            options["types"] = required(types)
        self.reads_edge_features = edge_features
        self.edge_width = edge_width
        if edge_features and (
            layer.has_own_activation or layer.needs_types or not layer.uses_edges
        ):
            raise UserError("model.edge_features is for sage, gcn, gat, gin and pyg. Remove it.")
        if edge_features and not edge_width:
            raise UserError("model.edge_features=true, but the graph's edges have none. Remove it.")
        takes_edges = edge_features and "edge_width" in inspect.signature(layer).parameters
        if takes_edges:
            options["edge_width"] = edge_width
        kinds = InputKinds(
            projection, ids, labels, quantiles, degree, walks, self.has_linear_inputs
        )
        types = types if layer.uses_edges else None
        self.inputs = Inputs(inputs, hidden, types, kinds, input_dropout, dropout)

        self.ends_in_embeddings = classifier or layer.has_own_activation or head is not NodeHead
        widths = [self.inputs.width, *[hidden] * (layers - 1)]
        widths.append(hidden if self.ends_in_embeddings else outputs)
        stack = []
        for number, size in enumerate(pairwise(widths), 1):
            built = layer(*size, number == layers and not classifier, **options)
            if learned_residual:
                built = built.with_own_map(*size)
            if edge_features and not takes_edges:
                relations = len(types.relations) if types and per_relation else 1
                built = WithEdgeMean(built, edge_width, size[1], relations)
            stack.append(built)
        self.encoder = Encoder(
            stack,
            widths,
            dropout,
            None if layer.has_own_activation else activation,
            norm,
            residual,
            layer.is_linear({**options, "per_relation": per_relation}) and not edge_features,
            ends_hidden=classifier,
            reads_features=not self.inputs.makes_rows,
        )
        self.head = head(hidden if self.ends_in_embeddings else None, outputs)

    def fit(self, data: Dataset) -> None:
        """Take on what depends on the graph, before any training or loading of weights."""
        if self.smooths and data.schema.label_kind != "classes":
            raise UserError(
                "model.correction and model.smoothing need one class for each node. Remove them."
            )
        self.inputs.fit(data, keeps_labels=self.smooths)

    @classmethod
    def layer_of(cls, options: Options) -> type[Layer] | None:
        """The class that takes the other keys. A subclass may fix it."""
        return options.get("layer")

    @classmethod
    def traits(cls, options: Options) -> ModelTraits:
        layer = cls.layer_of(options)
        assert layer is not None
        layer.check(options)
        wanted = [key for key in NEED_EDGES if options.get(key)]
        if wanted and not layer.uses_edges:
            raise UserError(
                f"model.{wanted[0]} is for a model whose layers use edges, such as sage. Remove it."
            )
        return ModelTraits(
            options["layers"],
            layer.uses_edges,
            layer.is_linear(options),
            layer.needs_edge_ids,
            bool(options.get("labels")),
            bool(options.get("ids")),
            cls.is_for_nodes
            or any(options.get(key) for key in ("labels", "correction", "smoothing")),
            cls.precomputes or bool(options.get("degree") or options.get("walks")),
        )

    @property
    def smooths(self) -> bool:
        """Whether its outputs go through Correct and Smooth."""
        return bool(self.correction or self.smoothing)

    @property
    def uses_edges(self) -> bool:
        return self.layer_class.uses_edges

    @property
    def copies_edges(self) -> bool:
        """Whether a step may make a row for each edge."""
        return bool(self.encoder.layers[0].copies_edges)

    @property
    def reads_sizes(self) -> bool:
        """Whether a step must wait for a GPU, to learn the size of an array."""
        inputs = self.inputs
        by_inputs = inputs.is_typed or inputs.kinds.ids or inputs.kinds.labels
        return by_inputs or self.copies_edges or self.reads_edge_features

    @property
    def reads_sparse_features(self) -> bool:
        if self.inputs.makes_rows:
            return not self.inputs.is_typed
        return bool(self.encoder.layers[0].is_fused)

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
        graph = data.graph
        clock = graph.clock
        if not self.uses_edges:
            clock = clock and replace(clock, edges=clock.edges[:0])
            graph = replace(Graph.edgeless(graph.nodes), clock=clock)
            return replace(data, graph=graph, edge_features=None)
        if clock:
            clock = replace(clock, gives_degrees=self.layer_class.reads_source_degrees)
            graph = replace(graph, clock=clock)
        if self.layer_class.needs_edge_ids:
            graph = replace(graph, gives_edge_ids=True)
        if self.reads_edge_features:  # a graph with no edges has no table for them
            stored_width = self.edge_width - (TIME_FEATURES if clock else 0)
            blank = EdgeFeatures(graph.indices[:0], torch.zeros(1, stored_width))
            edges = data.edge_features or blank
            graph = replace(graph, edge_rows=edges.rows, edge_table=edges.table)
        return replace(data, graph=graph, edge_features=None)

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
