"""Train graph neural networks on graphs too big for full-batch training."""
