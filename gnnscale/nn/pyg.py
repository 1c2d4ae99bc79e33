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

    def __init__(self, inputs: int, outputs: int, last: bool, conv: str, **options: Any) -> None:
        super().__init__()
        kind = _find(conv)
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

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        block, rows = ops.compact(block)  # PyG expects the destinations first
        h = h.index_select(0, rows)
        destinations = ops.per_edge(block, torch.arange(block.destinations, device=h.device))
        edge_index = torch.stack([block.sources.long(), destinations])
        return ops.activate(self.conv((h, h[: block.destinations]), edge_index), activation)

    @torch.no_grad()
    def _probe(self, name: str, inputs: int, outputs: int) -> None:
        """Refuse a layer that on one hop's edges does not give its whole-graph output."""
        nodes = 12
        wanted = 4
        generator = torch.Generator().manual_seed(0)
        linked = (torch.rand(nodes, nodes, generator=generator) < 0.4).fill_diagonal_(False)
        edge_index = linked.nonzero().T.flip(0)
        h = torch.randn(nodes, inputs, generator=generator)
        self.conv.eval()
        try:
            on_block = self.conv((h, h[:wanted]), edge_index[:, edge_index[1] < wanted])
            on_graph = self.conv((h, h), edge_index)[:wanted]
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
        return kind(
            _Perceptron(nn.LazyLinear(width), nn.ReLU(), nn.Linear(width, outputs)), **options
        )
    if "heads" in options and "concat" in parameters:
        outputs //= 1 if last else options["heads"]
        options = {**options, "concat": not last}
    return kind(inputs, outputs, **options)


class _Perceptron(nn.Sequential):
    def reset_parameters(self) -> None:
        """PyG would otherwise reset the lazy layer before it has a shape."""
