"""The heterogeneous graph transformer layer."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.batch import Block
from gnnscale.graph import Types
from gnnscale.nn.layer import Layer, glorot
from gnnscale.nn.typed import groupings


class HGT(Layer):
    """Keys, queries and values by node type; a matrix and a prior by relation; one softmax over
    all incoming edges; then GELU, a map by node type and a gated skip.

    It keeps the width of its input. The last layer ends with a linear classifier.
    """

    needs_types = True
    has_own_activation = True

    def __init__(self, inputs: int, outputs: int, last: bool, types: Types, heads: int = 4) -> None:
        super().__init__()
        self.types, self.heads, width = types, heads, inputs // heads
        kinds, relations = len(types.names), len(types.relations)
        # For each node type: the key, the value, the query and the output.
        self.weight = nn.Parameter(glorot(kinds * 4, inputs, inputs).data.unflatten(0, (kinds, 4)))
        self.bias = nn.Parameter(torch.zeros(kinds, 4, inputs))
        self.by_relation = nn.Parameter(
            glorot(relations * 2 * heads, width, width).data.unflatten(0, (relations, 2, heads))
        )
        self.prior, self.gate = (
            nn.Parameter(torch.ones(relations, heads)),
            nn.Parameter(torch.ones(kinds)),
        )
        self.classifier = nn.Linear(inputs, outputs) if last else nn.Identity()
        self.outgoing = [
            [r for r, relation in enumerate(types.relations) if relation.source == kind]
            for kind in range(kinds)
        ]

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
            self._to_messages(block), torch.cat(messages), destinations.merge(queries), self.heads
        )
        out = map(self._update, range(len(own)), own, destinations.split(F.gelu(heard)))
        return ops.activate(self.classifier(destinations.merge(out)), activation)

    def _messages(self, kind: int, rows: Tensor) -> Tensor:
        """A key and a value for each row and outgoing relation.

        The small matrices are multiplied first.
        """
        outgoing, width = self.outgoing[kind], rows.shape[1]
        affine = torch.cat([self.weight[kind, :2], self.bias[kind, :2, None]], 1).unflatten(
            2, (self.heads, -1)
        )
        scale = self.prior[outgoing] / (width // self.heads) ** 0.5
        scales = torch.stack([scale, torch.ones_like(scale)], 1)
        joined = torch.einsum(
            "kihd,rkhde,rkh->irkhe", affine, self.by_relation[outgoing], scales
        ).flatten(1)
        return ops.linear(rows, joined[None, :-1], joined[-1]).view(-1, 2 * width)

    def _to_messages(self, block: Block) -> Block:
        """The block over the table of messages."""
        if "messages" not in block.memo:
            assert block.relation is not None
            table, _ = groupings(block)
            first, step = [0] * len(self.types.relations), [0] * len(self.types.relations)
            rows = messages = 0
            for size, outgoing in zip(table.sizes, self.outgoing, strict=True):
                for offset, r in enumerate(outgoing):
                    first[r], step[r] = messages - rows * len(outgoing) + offset, len(outgoing)
                rows, messages = rows + size, messages + size * len(outgoing)
            starts, steps = table.place.new_tensor([first, step])[:, block.relation.long()]
            sources = (starts + steps * table.place[block.sources]).int()
            # Dot-product attention reads no degree and no own row, only the number of rows.
            block.memo["messages"] = replace(
                block,
                sources=sources,
                own=torch.zeros_like(block.own),
                degree=block.degree.new_empty(messages),
                ids=None,
                symmetric=False,
            )
        return block.memo["messages"]

    def _update(self, kind: int, own: Tensor, heard: Tensor) -> Tensor:
        return own.lerp(
            ops.linear(heard, self.weight[kind, 3:], self.bias[kind, 3]), self.gate[kind].sigmoid()
        )
