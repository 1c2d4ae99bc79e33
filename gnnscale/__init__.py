"""Train graph neural networks on graphs too big for full-batch training."""

from gnnscale.api.commands import predict, train
from gnnscale.api.model import Model, load
from gnnscale.errors import Note, UserError

__all__ = ["Model", "Note", "UserError", "load", "predict", "train"]
