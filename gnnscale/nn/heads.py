"""A model's last stage: from the encoder's rows to an output for each example."""

from collections.abc import Callable

from torch import Tensor, nn


class Head(nn.Module):
    """A task names its head, and a network builds it as `Head(width, outputs)`.

    `width` is that of the embeddings, or None where the encoder's last layer gives the outputs.
    """

    def __init__(self, width: int | None, outputs: int) -> None:
        super().__init__()

    def forward(self, h: Tensor, rows: Tensor) -> Tensor:
        """`rows` are each example's rows of `h`."""
        raise NotImplementedError


HeadMaker = Callable[[int | None, int], Head]


class NodeHead(Head):
    """A node's own row, through a linear classifier unless it is the output already."""

    def __init__(self, width: int | None, outputs: int) -> None:
        super().__init__(width, outputs)
        self.classifier = nn.Identity() if width is None else nn.Linear(width, outputs)

    def forward(self, h: Tensor, rows: Tensor) -> Tensor:
        # The rows are distinct and ascending, so as many as there are means all of them.
        return self.classifier(h if len(rows) == len(h) else h.index_select(0, rows))
