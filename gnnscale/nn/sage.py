"""GraphSAGE and its aggregators (Hamilton, Ying and Leskovec, 2017)."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnscale import ops
from gnnscale.core.batch import Block
from gnnscale.core.options import Options
from gnnscale.core.schema import Types
from gnnscale.errors import UserError
from gnnscale.nn.layer import Layer, glorot, zeros
from gnnscale.nn.typed import runs_of


class SAGE(Layer):
    """W [h_v, aggregate of h_u] + b, scaled to unit length in hidden layers if `normalize`.

    Given `types`, each relation has an aggregate and weights of its own.
    """

    can_replay = True
    is_fused = True
    reads_source_degrees = False

    def __init__(
        self,
        inputs: int,
        outputs: int,
        last: bool,
        aggregator: Literal["mean", "sum", "max", "pool", "lstm"] = "mean",
        normalize: bool = False,
        types: Types | None = None,
    ) -> None:
        super().__init__()
        self.normalize = normalize and not last
        self.copies_edges = aggregator == "lstm"
        self.reduce: ops.Reduce = "sum" if aggregator == "sum" else "mean"
        self.aggregator = (
            AGGREGATORS[aggregator](inputs, outputs) if aggregator in AGGREGATORS else None
        )
        self.relations = len(types.relations) if types else 0
        self.is_fused &= self.aggregator is None and not types
        if types:
            self.weight = glorot(1, inputs * (1 + self.relations), outputs)
        elif self.aggregator is None:
            bound = inputs**-0.5  # as torch and PyG start a linear map; Glorot's scores lower
            self.weight = nn.Parameter(torch.empty(2, inputs, outputs).uniform_(-bound, bound))
        else:
            self.weight = glorot(1, inputs + self.aggregator.width, outputs)
        self.bias = zeros(outputs)

    @classmethod
    def check(cls, options: Options) -> None:
        if options.get("per_relation") and options.get("aggregator") in AGGREGATORS:
            raise UserError(
                "model.per_relation=true works with model.aggregator=mean or sum. Use one of those."
            )

    @classmethod
    def is_linear(cls, options: Options) -> bool:
        return options.get("aggregator") not in AGGREGATORS and not options.get("per_relation")

    @classmethod
    def reads_edge_features(cls, options: Options) -> bool:
        return True

    def forward(self, block: Block, h: Tensor, activation: ops.Activation) -> Tensor:
        fused = ops.IDENTITY if self.normalize else activation
        if self.relations:
            own, others = self.weight.view(1 + self.relations, h.shape[1], -1).tensor_split([1])
            out = runs_of(block).transformed(h, block.sources, others, self.reduce == "mean")
            out = ops.activate(out + ops.linear(h, own, self.bias, rows=block.own), fused)
        elif self.aggregator is None:
            out = ops.convolve(block, h, self.weight, self.bias, self.reduce, fused)
        else:
            rows = self.aggregator(block, h, activation.key)
            rows = torch.cat([h.index_select(0, block.own), rows], 1)
            out = ops.linear(rows, self.weight, self.bias, fused)
        return ops.activate(F.normalize(out), activation) if self.normalize else out

    def with_own_map(self, inputs: int, outputs: int) -> Layer:
        return self


class Aggregator(nn.Module):
    """Maps a block, a table and a key to `width` columns for each destination."""

    width: int


class Max(Aggregator):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.width = inputs

    def forward(self, block: Block, h: Tensor, key: ops.Key | None) -> Tensor:
        return ops.maximum(block, h)


class Pool(Aggregator):
    """The maximum of ReLU(W h_u + b)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.width = _inner_width(inputs, outputs)
        self.weight = glorot(1, inputs, self.width)
        self.bias = zeros(self.width)

    def forward(self, block: Block, h: Tensor, key: ops.Key | None) -> Tensor:
        return ops.maximum(*ops.project(block, h, self.weight, self.bias, relu=True))


class LSTM(Aggregator):
    """An LSTM's last state after the neighbours: shuffled in training, else in order of id."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.width = _inner_width(inputs, outputs)
        self.lstm = nn.LSTM(inputs, self.width)

    def forward(self, block: Block, h: Tensor, key: ops.Key | None) -> Tensor:
        ids = block.sources if block.ids is None else block.ids[block.sources]
        rank = ids if key is None else (ops.uniform(key.fold(1), ids) * 2**24).long()
        row = ops.per_edge(block, torch.arange(block.destinations, device=h.device))
        sources = block.sources[(row << 31 | rank).argsort(stable=True)]
        lengths = block.indptr.diff()
        out = h.new_zeros(block.destinations, self.width)
        # Lengths within a factor of two share a call, so a hub pads no other row.
        buckets = lengths.float().log2().ceil()
        for bucket in buckets[lengths > 0].unique():
            rows = (buckets == bucket).nonzero().squeeze(1)
            last = lengths[rows] - 1
            steps = torch.arange(int(last.max()) + 1, device=h.device).unsqueeze(1).minimum(last)
            states, _ = self.lstm(F.embedding(sources[block.indptr[rows] + steps], h))
            out[rows] = states[last, torch.arange(len(rows), device=h.device)]
        return out


def _inner_width(inputs: int, outputs: int) -> int:
    """Not the width of a bag of words, which would square, nor of a handful of classes."""
    return min(inputs, max(outputs, 64))


AGGREGATORS = {"max": Max, "pool": Pool, "lstm": LSTM}
