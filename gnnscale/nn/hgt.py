"""The heterogeneous graph transformer layer (Hu, Dong, Wang and Sun, 2020)."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block, once_per_block
from gnnscale.core.options import Options
from gnnscale.core.schema import Types
from gnnscale.nn.layer import Layer, check_heads, glorot
from gnnscale.nn.options import Heads
from gnnscale.nn.typed import groupings


class HGT(Layer):
    """Keys, queries and values by node type; a matrix and a prior by relation; one softmax over
    all incoming edges; then GELU, a map by node type and a gated skip.

    It keeps the width of its input.
    """

    needs_types = True
    has_own_activation = True

    def __init__(
        self, inputs: int, outputs: int, last: bool, types: Types, heads: Heads = 4
    ) -> None:
        super().__init__()
        self.heads = heads
        width = inputs // heads
        kinds = len(types.names)
        relations = len(types.relations)
        # For each node type: the key, the value, the query and the output.
        self.weight = nn.Parameter(glorot(kinds * 4, inputs, inputs).data.unflatten(0, (kinds, 4)))
        self.bias = nn.Parameter(torch.zeros(kinds, 4, inputs))
        self.by_relation = nn.Parameter(
            glorot(relations * 2 * heads, width, width).data.unflatten(0, (relations, 2, heads))
        )
        self.prior = nn.Parameter(torch.ones(relations, heads))
        self.gate = nn.Parameter(torch.ones(kinds))
        self.outgoing = _outgoing(types)
        self.edge_floats = 4 + heads

    @classmethod
    def check(cls, options: Options) -> None:
        check_heads(options)

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        table, destinations = groupings(block)
        parts = table.split(h)
        messages = [
            self._messages(kind, rows) for kind, rows in enumerate(parts) if self.outgoing[kind]
        ]
        every_row = block.destinations == block.table_rows and block.own.equal(
            ops.arange(len(h), h)
        )
        own = parts if every_row else destinations.split(h.index_select(0, block.own))
        queries = (
            ops.linear(rows, self.weight[kind, 2:3], self.bias[kind, 2])
            for kind, rows in enumerate(own)
        )
        heard = ops.attend_to_queries(
            _over_messages(block), torch.cat(messages), destinations.merge(queries), self.heads
        )
        out = map(self._update, range(len(own)), own, destinations.split(F.gelu(heard)))
        return ops.activate(destinations.merge(out), activation)

    def _messages(self, kind: int, rows: Tensor) -> Tensor:
        """A key and a value for each row and outgoing relation.

        The small matrices are multiplied first.
        """
        outgoing = self.outgoing[kind]
        width = rows.shape[1]
        affine = torch.cat([self.weight[kind, :2], self.bias[kind, :2, None]], 1).unflatten(
            2, (self.heads, -1)
        )
        scale = self.prior[outgoing] / (width // self.heads) ** 0.5
        scales = torch.stack([scale, torch.ones_like(scale)], 1)
        joined = torch.einsum(
            "kihd,rkhde,rkh->irkhe", affine, self.by_relation[outgoing], scales
        ).flatten(1)
        return ops.linear(rows, joined[None, :-1], joined[-1]).view(-1, 2 * width)

    def _update(self, kind: int, own: Tensor, heard: Tensor) -> Tensor:
        return own.lerp(
            ops.linear(heard, self.weight[kind, 3:], self.bias[kind, 3]), self.gate[kind].sigmoid()
        )


def _outgoing(types: Types) -> list[list[int]]:
    """The relations that start at each node type."""
    return [
        [number for number, relation in enumerate(types.relations) if relation.source == kind]
        for kind in range(len(types.names))
    ]


@once_per_block
def _over_messages(block: Block) -> Block:
    """The block over the table of messages, which has a row for each row and outgoing relation."""
    assert block.relation is not None and block.types is not None
    table, _ = groupings(block)
    first = [0] * len(block.types.relations)
    step = [0] * len(block.types.relations)
    rows = messages = 0
    for size, outgoing in zip(table.sizes, _outgoing(block.types), strict=True):
        for offset, relation in enumerate(outgoing):
            first[relation] = messages - rows * len(outgoing) + offset
            step[relation] = len(outgoing)
        rows += size
        messages += size * len(outgoing)
    starts, steps = table.place.new_tensor([first, step])[:, block.relation.long()]
    # Dot-product attention reads no degree and no own row, only the number of rows.
    return replace(
        block,
        sources=(starts + steps * table.place[block.sources]).int(),
        own=torch.zeros_like(block.own),
        degree=block.degree.new_empty(messages),
        ids=None,
        symmetric=False,
    )
