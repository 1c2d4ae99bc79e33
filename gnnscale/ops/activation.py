"""What a layer's output passes through, described so that a kernel can fuse it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gnnscale.ops.arrays import nothing
from gnnscale.ops.forms import CHANCE_BITS, Finish
from gnnscale.ops.keys import Key


@dataclass(frozen=True, eq=False)
class Activation:
    """ReLU, then dropout; by default neither. Without a key, as in evaluation, nothing is dropped.

    `key` also serves a layer's own draws. Rows with equal `ids` lose the same columns.
    """

    relu: bool = False
    dropout: float = 0.0
    key: Key | None = None
    ids: Tensor | None = None
    dtype: torch.dtype = torch.float32  # of the result
    out: Tensor | None = None  # where it may be put, if no gradient is wanted

    @property
    def keep(self) -> int:
        return survival(self.dropout, self.key)

    @property
    def scale(self) -> float:
        return 2**CHANCE_BITS / self.keep

    @property
    def masks(self) -> bool:
        return self.relu or self.keep < 2**CHANCE_BITS

    def finish(self, bias: Tensor | None, like: Tensor) -> Finish:
        return Finish(
            nothing(torch.float32, 1, like.device) if bias is None else bias,
            self.relu,
            self.keep,
            key_word(self.key, self.keep, like),
            nothing(torch.int32, 1, like.device) if self.ids is None else self.ids,
        )


IDENTITY = Activation()


def survival(dropout: float, key: Key | None) -> int:
    """The chance to survive dropout, out of 2 ** CHANCE_BITS."""
    return max(1, round((1 - (dropout if key else 0)) * 2**CHANCE_BITS))


def key_word(key: Key | None, keep: int, like: Tensor) -> Tensor:
    """Empty where nothing is dropped."""
    return key.word if key and keep < 2**CHANCE_BITS else nothing(torch.int64, 1, like.device)
