"""Steps on nodes at times, with PyG's temporal NeighborLoader.

The network is gnnscale's on a timed graph, without ages: a projection, and two layers of GraphSAGE.
"""

import argparse
from pathlib import Path

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import SAGEConv
from torch_sparse import SparseTensor

parser = argparse.ArgumentParser()
parser.add_argument("arrays", type=Path)
parser.add_argument("--steps", type=int, default=40)
parser.add_argument("--strategy", default="last")
parser.add_argument("--workers", type=int, default=0)
args = parser.parse_args()
harness.restart_with_tuned_allocator()

arrays = {name: torch.from_numpy(array) for name, array in np.load(args.arrays).items()}
ends = arrays["ends"].long()
graph = Data(arrays["x"], torch.cat([ends, ends.flip(0)], 1), time=arrays["time"].repeat(2))
loader = NeighborLoader(
    graph,
    [10, 10],
    arrays["examples"].long(),
    arrays["example_time"] - 1,  # PyG takes the edges of that very time too
    time_attr="time",
    temporal_strategy=args.strategy,
    batch_size=1024,
    shuffle=True,
    num_workers=args.workers,
)
projection = nn.Linear(graph.num_features, 128)
layers = nn.ModuleList([SAGEConv(128, 128), SAGEConv(128, 2)])
optimizer = torch.optim.Adam([*projection.parameters(), *layers.parameters()], fused=True)


def loss_of(batch):
    h = projection(batch.x).relu_()
    for hops, layer in zip((2, 1), layers, strict=True):
        rows = sum(batch.num_sampled_nodes[:hops])
        columns, row = batch.edge_index[:, : sum(batch.num_sampled_edges[:hops])]
        sizes = {"sparse_sizes": (rows, len(h)), "is_sorted": True, "trust_data": True}
        h = layer((h, h[:rows]), SparseTensor(row=row, col=columns, **sizes))
        h = h.relu_() if hops > 1 else h
    return F.cross_entropy(h, arrays["y"][batch.input_id])


harness.measure_pass(optimizer, loader, loss_of, args.steps)
