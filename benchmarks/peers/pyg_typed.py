"""A full-batch step of PyG's HANConv or HGTConv: pyg_typed.py GRAPH.npz han|hgt STEPS.

The .npz has x_TYPE, an edge index for each SOURCE__NAME__TARGET, y, train_idx and labelled.
"""

import sys
from types import SimpleNamespace

import harness
import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.nn import HANConv, HGTConv

harness.restart_with_tuned_allocator()
path, model, steps = sys.argv[1:]
torch.optim.Adam(torch.nn.Linear(1, 1).parameters())
arrays = dict(np.load(path))
labelled = str(arrays.pop("labelled"))
arrays = {name: torch.from_numpy(array) for name, array in arrays.items()}
harness.unavoidable_mib = harness.status_mib("VmRSS")
xs = {
    name[2:]: x
    for name, x in arrays.items()
    if name.startswith("x_") and (model == "hgt" or name[2:] == labelled)
}
edges = {tuple(name.split("__")): index for name, index in arrays.items() if "__" in name}
y, train, metadata = arrays["y"], arrays["train_idx"], (list(xs), list(edges))
if model == "han":
    inputs, convs = {}, [HANConv(xs[labelled].shape[1], 128, metadata, 8, dropout=0.5)]
else:
    inputs, convs = (
        {kind: torch.nn.Linear(x.shape[1], 64) for kind, x in xs.items()},
        [HGTConv(64, 64, metadata, 4) for _ in range(2)],
    )
head = torch.nn.Linear(convs[0].out_channels, int(y.max()) + 1)


def loss_of(_):
    h = {kind: harness.activate(inputs[kind](x), False) for kind, x in xs.items()} if inputs else xs
    for conv in convs:
        h = conv(h, edges)
    return F.cross_entropy(head(h[labelled][train]), y[train])


args = SimpleNamespace(stock=False, steps=int(steps), sampler="full", evaluate=False, bf16=False)
harness.measure(args, torch.nn.ModuleList([*inputs.values(), *convs, head]), [None], loss_of)
