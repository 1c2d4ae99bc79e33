"""Epochs on an OGB folder of molecules, with PyG's loader and GINEConv.

The network is gnnscale's `gin`: embedded codes, batch norms, residual links, and three poolings.
"""

import argparse
from pathlib import Path

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINEConv, global_add_pool, global_max_pool

parser = argparse.ArgumentParser()
parser.add_argument("folder", type=Path)
for name in ("batch-size", "hidden", "layers", "expansion", "steps"):
    parser.add_argument(f"--{name}", type=int, required=True)
parser.add_argument("--workers", type=int, default=0)
args = parser.parse_args()
harness.restart_with_tuned_allocator()


def read(name):
    path = args.folder / f"{name}.csv.gz"
    return torch.from_numpy(np.loadtxt(path, np.int64, delimiter=",", ndmin=2))


def numbered(codes):
    """Each atom's codes as rows of one table."""
    sizes = codes.max(0).values + 1
    return codes + sizes.cumsum(0) - sizes, int(sizes.sum())


atoms, atom_codes = numbered(read("raw/node-feat"))
bonds, bond_codes = numbered(read("raw/edge-feat"))
flags = torch.zeros(len(bonds), bond_codes).scatter_(1, bonds, 1)
nodes, edges = (read(f"raw/num-{kind}-list").flatten().tolist() for kind in ("node", "edge"))
parts = atoms.split(nodes), read("raw/edge").split(edges), flags.split(edges)
molecules = [
    Data(x, torch.cat([ends, ends.flip(1)]).T.contiguous(), attributes.repeat(2, 1), y)
    for x, ends, attributes, y in zip(*parts, read("raw/graph-label"), strict=True)
]
training = [molecules[number] for number in read("split/scaffold/train").flatten()]
loader = DataLoader(training, args.batch_size, shuffle=True, num_workers=args.workers)


def layer():
    width = args.hidden * args.expansion
    first = nn.Linear(args.hidden, width, bias=False)
    mlp = nn.Sequential(first, nn.BatchNorm1d(width), nn.ReLU(True), nn.Linear(width, args.hidden))
    return nn.ModuleList([GINEConv(mlp, edge_dim=bond_codes), nn.BatchNorm1d(args.hidden)])


embedding = nn.EmbeddingBag(atom_codes, args.hidden, mode="sum")
layers = nn.ModuleList(layer() for _ in range(args.layers))
head = nn.Sequential(nn.Linear(3 * args.hidden, 128), nn.ReLU(), nn.Linear(128, 2))
optimizer = torch.optim.Adam(nn.ModuleList([embedding, layers, head]).parameters(), fused=True)


def loss_of(batch):
    h = embedding(batch.x).relu()
    for number, (convolve, norm) in enumerate(layers):
        rows = norm(convolve(h, batch.edge_index, batch.edge_attr)).relu_()
        h = rows + h if number else rows
    sums = global_add_pool(h, batch.batch, len(batch))
    maxima = global_max_pool(h, batch.batch, len(batch))
    pooled = torch.cat([sums, sums / batch.ptr.diff().unsqueeze(1), maxima], 1)
    return F.cross_entropy(head(pooled), batch.y)


harness.measure_pass(optimizer, loader, loss_of, args.steps)
