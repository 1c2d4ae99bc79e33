"""The script that a PyG user writes: train for some epochs, validating after each.

    pyg_plain.py GRAPH.npz full|neighbor HIDDEN EPOCHS

Prints a JSON line an epoch with the seconds since training began and the validation accuracy.
"""

import json
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import NeighborLoader
from torch_geometric.nn import GCN, GraphSAGE
from torch_geometric.utils import to_torch_csr_tensor

path, sampler, hidden, epochs = sys.argv[1:]
graph = {name: torch.from_numpy(array) for name, array in np.load(path).items()}
x, y, edges, train, val = (graph[name] for name in ("x", "y", "edge_index", "train_idx", "val_idx"))
model = (GCN if sampler == "full" else GraphSAGE)(
    x.shape[1], int(hidden), 2, int(y.max()) + 1, dropout=0.5
)
optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=min(5e-4, 0.07 / len(train)))
whole = edges
if sampler == "neighbor":
    loader = NeighborLoader(
        Data(x, edges, y=y), [10, 10], input_nodes=train, batch_size=1024, shuffle=True
    )
    whole = to_torch_csr_tensor(edges.flip(0), size=len(x))  # a message for each edge would not fit

start = time.perf_counter()
for _ in range(int(epochs)):
    model.train()
    for batch in loader if sampler == "neighbor" else [None]:
        optimizer.zero_grad()
        if batch is None:
            F.cross_entropy(model(x, edges)[train], y[train]).backward()
        else:
            F.cross_entropy(
                model(batch.x, batch.edge_index)[: batch.batch_size], batch.y[: batch.batch_size]
            ).backward()
        optimizer.step()
    with torch.no_grad():
        score = (model.eval()(x, whole)[val].argmax(1) == y[val]).float().mean().item()
    print(json.dumps({"elapsed": time.perf_counter() - start, "val": score}))
