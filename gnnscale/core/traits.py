"""What a model declares of itself, so that a sampler can refuse it without knowing its name."""

from typing import NamedTuple


class ModelTraits(NamedTuple):
    depth: int
    uses_edges: bool
    is_linear: bool  # whether each layer reads its neighbours through one linear aggregate
    needs_edge_ids: bool = False
    reads_labels: bool = False  # of the training nodes, as inputs
    reads_ids: bool = False
    is_for_nodes: bool = False  # and for no other task
    precomputes: bool = False  # whether it reads something that was made from the edges
