"""Any PyG convolution that takes a pair (sources, destinations), as a layer."""

import inspect
import pkgutil
from typing import Any

import torch
import torch_geometric.nn.conv
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.core.options import Options, check
from gnnscale.errors import UserError
from gnnscale.nn.layer import Layer, check_heads
from gnnscale.nn.options import Heads

_USABLE = "SAGEConv, GraphConv, GATv2Conv, GINConv, TransformerConv and ResGatedGraphConv all work"


class PyG(Layer):
    """`conv` is a name in torch_geometric.nn, or the import path of a class like those."""

    copies_edges = True

    def __init__(
        self, inputs: int, outputs: int, last: bool, conv: str, edge_width: int = 0, **options: Any
    ) -> None:
        super().__init__()
        kind = _find(conv)
        self.edge_width = edge_width
        if edge_width and not self.reads_edge_features({"conv": conv}):
            raise UserError(
                f"model.conv={conv} takes no edge_dim, and so no edge features. Use one such as "
                "GINEConv, GATv2Conv or TransformerConv, or say model.edge_features=false."
            )
        if edge_width:
            options["edge_dim"] = edge_width
        try:
            self.conv = _build(kind, inputs, outputs, last, options)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"model.conv={conv} cannot be built: {error}. Give its arguments as "
                "+model.NAME=VALUE."
            ) from error
        self._probe(conv, inputs, outputs)

    @classmethod
    def check(cls, options: Options) -> None:
        _find(options["conv"])
        check("model.heads", options.get("heads", 1), Heads)
        if options["layers"] > 1:
            check_heads(options)

    @classmethod
    def reads_edge_features(cls, options: Options) -> bool:
        return "edge_dim" in inspect.signature(_find(options["conv"])).parameters

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        block, rows = ops.compact(block)  # PyG expects the destinations first
        h = h.index_select(0, rows)
        destinations = ops.per_edge(block, torch.arange(block.destinations, device=h.device))
        edge_index = torch.stack([block.sources.long(), destinations])
        features = None if block.edge_table is None else block.edge_table[block.edge_rows]
        return ops.activate(self._convolve(h, block.destinations, edge_index, features), activation)

    def _convolve(
        self, h: Tensor, destinations: int, edge_index: Tensor, features: Tensor | None
    ) -> Tensor:
        of_edges = {"edge_attr": features} if self.edge_width else {}
        return self.conv((h, h[:destinations]), edge_index, **of_edges)

    @torch.no_grad()
    def _probe(self, name: str, inputs: int, outputs: int) -> None:
        """Refuse a layer that on one hop's edges does not give its whole-graph output."""
        nodes = 12
        wanted = 4
        generator = torch.Generator().manual_seed(0)
        linked = (torch.rand(nodes, nodes, generator=generator) < 0.4).fill_diagonal_(False)
        edge_index = linked.nonzero().T.flip(0)
        h = torch.randn(nodes, inputs, generator=generator)
        features = torch.randn(edge_index.shape[1], self.edge_width, generator=generator)
        is_wanted = edge_index[1] < wanted
        self.conv.eval()
        try:
            on_block = self._convolve(h, wanted, edge_index[:, is_wanted], features[is_wanted])
            on_graph = self._convolve(h, nodes, edge_index, features)[:wanted]
            torch.testing.assert_close(on_block, on_graph, rtol=1e-3, atol=1e-4)
        except Exception as error:
            raise UserError(
                f"model.conv={name} does not work on sampled blocks: given a pair (sources, "
                f"destinations) and their edges alone, it fails or changes its output. {_USABLE}; "
                "for GCNConv, use model=gcn."
            ) from error
        if on_block.shape[1] != outputs:
            raise UserError(
                f"model.conv={name} gives {on_block.shape[1]} columns where the network needs "
                f"{outputs}. Drop the option that changes its width, or pick another: {_USABLE}."
            )
        self.conv.train()


def _find(name: str) -> Any:
    known = {key.lower(): key for key in torch_geometric.nn.conv.__all__}
    for spelling in (name.lower(), f"{name.lower()}conv"):
        if spelling in known:
            return getattr(torch_geometric.nn.conv, known[spelling])
    try:
        found = pkgutil.resolve_name(name)
        if not (isinstance(found, type) and issubclass(found, nn.Module)):
            raise ValueError("it is not a torch module")
        return found
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"model.conv={name} is neither a PyG convolution nor an importable class ({error}). "
            f"{_USABLE}."
        ) from error


def _build(kind: Any, inputs: int, outputs: int, last: bool, options: dict[str, Any]) -> nn.Module:
    parameters = inspect.signature(kind).parameters
    if "nn" in parameters and "in_channels" not in parameters:  # GIN and its kin wrap an MLP
        width = max(outputs, 64)
        first = nn.Linear(inputs, width) if "edge_dim" in options else nn.LazyLinear(width)
        return kind(_Perceptron(first, nn.ReLU(), nn.Linear(width, outputs)), **options)
    if "heads" in options and "concat" in parameters:
        outputs //= 1 if last else options["heads"]
        options = {**options, "concat": not last}
    return kind(inputs, outputs, **options)


class _Perceptron(nn.Sequential):
    def reset_parameters(self) -> None:
        """PyG would otherwise reset the lazy layer before it has a shape."""
