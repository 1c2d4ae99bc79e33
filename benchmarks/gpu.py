"""The products shape on one GPU, beside PyG's layers given their batches for free: python
benchmarks/gpu.py
"""

import time

import graphs
import torch
import torch.nn.functional as F
from common import header, row, train
from torch_geometric.nn import GATConv, SAGEConv

from gnnscale import ops
from gnnscale.sampling import Neighbor

GRAPH = (
    "dataset.nodes=2449029 dataset.degree=52 dataset.width=100 dataset.classes=47 "
    "dataset.train_fraction=0.0803"
)
NETWORK = "model.layers=3 model.hidden=256 sampler.fanouts=[15,10,5] train.lr=0.003 train.epochs=4"
GPU, BATCHES = torch.device("cuda"), 24


def free_batches(data):
    sampler = Neighbor(data, 3, 1024, [15, 10, 5])
    for step, seeds in enumerate(sampler.epoch(ops.Key.of(0, device=GPU))[:BATCHES]):
        first, *rest = sampler.batch(seeds, ops.Key.of(step, device=GPU)).blocks
        first, inputs = ops.compact(first)
        edges = [
            torch.stack([block.sources, ops.per_edge(block, block.own)]).long()
            for block in (first, *rest)
        ]
        yield (
            inputs,
            edges,
            [block.destinations for block in (first, *rest)],
            data.labels[seeds].long(),
        )


def pyg_step(data, batches, model, precision):
    """Seconds for a step, and MiB beyond the data and the batches."""
    sizes = [(100, 256, 4), (256, 256, 4), (256, 47, 1)]
    layers = torch.nn.ModuleList(
        SAGEConv(a, b) if model == "sage" else GATConv(a, b // heads, heads, add_self_loops=False)
        for a, b, heads in sizes
    ).cuda()
    optimizer, held = (
        torch.optim.Adam(layers.parameters(), 0.003, fused=True),
        torch.cuda.memory_allocated(),
    )
    torch.cuda.reset_peak_memory_stats()
    for _ in range(3):  # the last round counts
        torch.cuda.synchronize()
        start = time.perf_counter()
        for inputs, edges, rows, labels in batches:
            with torch.autocast("cuda", torch.bfloat16, precision == "bf16"):
                h = data.features[inputs]
                for depth, layer in enumerate(layers):
                    h = layer((h, h[: rows[depth]]), edges[depth])
                    h = F.dropout(h.relu_(), 0.5) if depth < 2 else h
                loss = F.cross_entropy(h, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / len(batches), (
        torch.cuda.max_memory_allocated() - held
    ) / 2**20


if __name__ == "__main__":
    data = ops.moved(graphs.loaded(*GRAPH.split()), GPU)
    batches = list(free_batches(data))
    print(torch.cuda.get_device_name())
    header(
        "Model",
        "Precision",
        "Replay",
        "Epoch s",
        "PyG epoch s",
        "Working MiB, ours / PyG",
        "Evaluation s",
    )
    for model in ("sage", "gat"):
        for precision in ("bf16", "fp32"):
            step, memory = pyg_step(data, batches, model, precision)
            for replay in (True, False):
                result = train(
                    *f"{GRAPH} {NETWORK} hardware=cuda model={model}".split(),
                    f"hardware.precision={precision}",
                    f"hardware.replay={replay}",
                )
                before, last = result["epochs_log"][-2:]  # the first epoch compiles
                evaluation, working = (
                    last["elapsed"] - before["elapsed"] - last["seconds"],
                    result["peak_memory_mib"]["working"],
                )
                row(
                    model,
                    precision,
                    replay,
                    f"{last['seconds']:.3f}",
                    f"{192 * step:.3f}",
                    f"{working:,.0f} / {memory:,.0f}",
                    f"{evaluation:.2f}",
                )
