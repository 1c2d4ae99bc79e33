"""From two CSV files with text ids to an undirected PyG `Data`: pandas_load.py FOLDER."""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected


def mib(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


idle, start = mib("VmRSS"), time.perf_counter()
nodes, edges = (
    pd.read_csv(Path(sys.argv[1]) / name, engine="pyarrow") for name in ("nodes.csv", "edges.csv")
)
index = pd.Index(nodes.pop("id"))
edge_index = torch.from_numpy(
    np.stack([index.get_indexer(edges[end]) for end in ("source", "target")])
)
del edges
y = torch.from_numpy(pd.factorize(nodes.pop("label"))[0])
x = torch.from_numpy(((nodes - nodes.mean()) / nodes.std()).to_numpy(np.float32, copy=True))
data = Data(x, to_undirected(remove_self_loops(edge_index)[0], num_nodes=len(x)), y=y)
print(
    json.dumps(
        {
            "seconds": time.perf_counter() - start,
            "working_mib": mib("VmHWM") - idle,
            "edges": data.num_edges,
        }
    )
)
