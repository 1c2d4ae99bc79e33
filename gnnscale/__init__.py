"""Train graph neural networks on graphs too big for full-batch training."""

from gnnscale.api import predict, train
from gnnscale.errors import UserError

__all__ = ["UserError", "predict", "train"]
