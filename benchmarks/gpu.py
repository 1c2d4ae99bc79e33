"""The whole check of the CUDA path: its tests, then its speed beside PyG's layers.

python benchmarks/gpu.py [tests] [steps] [samplers] [accuracy]
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import graphs
import torch
import torch.nn.functional as F
from common import SAMPLERS, header, percent, row, sweep
from torch_geometric.nn import GATConv, SAGEConv

from gnnscale import ops

PRODUCTS = [
    "hardware=cuda",
    "dataset.nodes=2449029",
    "dataset.degree=52",
    "dataset.width=100",
    "dataset.classes=47",
    "dataset.train_fraction=0.0803",
    "model.layers=3",
    "model.hidden=256",
    "train.lr=0.003",
]
FANOUTS = "sampler.fanouts=[15,10,5]"
PRECISIONS = "fp32", "tf32", "bf16"
FREE_BATCHES = 24


def tests():
    workers = str(max(1, len(os.sched_getaffinity(0)) - 1))
    threads = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-n", workers]
    subprocess.run(command, cwd=Path(__file__).parent.parent, env=os.environ | threads, check=True)


def free_batches(learner):
    """What PyG's loader would hand its layers, made beforehand and kept on the GPU."""
    device = learner.placement.device
    for step, items in enumerate(
        learner.sampler.epoch(ops.Key.of(0, device=device))[:FREE_BATCHES]
    ):
        batch, targets = learner.draw(items, ops.Key.of(step, device=device))
        first, inputs = ops.compact(batch.blocks[0])
        blocks = first, *batch.blocks[1:]
        edges = [torch.stack([b.sources, ops.per_edge(b, b.own)]).long() for b in blocks]
        yield inputs, edges, [block.destinations for block in blocks], targets.labels.long()


def pyg_step(features, batches, model, precision):
    """Seconds for a step, and MiB beyond the data and the batches."""
    torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    sizes = [(100, 256, 4), (256, 256, 4), (256, 47, 1)]
    layers = torch.nn.ModuleList(
        SAGEConv(a, b) if model == "sage" else GATConv(a, b // heads, heads, add_self_loops=False)
        for a, b, heads in sizes
    ).cuda()
    optimizer = torch.optim.Adam(layers.parameters(), 0.003, fused=True)
    held = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    rounds = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for inputs, edges, rows, labels in batches:
            with torch.autocast("cuda", torch.bfloat16, precision == "bf16"):
                h = features[inputs]
                for depth, layer in enumerate(layers):
                    h = layer((h, h[: rows[depth]]), edges[depth])
                    h = F.dropout(h.relu_(), 0.5) if depth < 2 else h
                loss = F.cross_entropy(h, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - start) / len(batches))
    return min(rounds), (torch.cuda.max_memory_allocated() - held) / 2**20


def last_epoch(result):
    """Its seconds of training and of evaluation. The first epoch compiles."""
    before, last = result["epochs_log"][-2:]
    return last["seconds"], last["elapsed"] - before["elapsed"] - last["seconds"]


def steps():
    learner = graphs.built(*PRODUCTS, FANOUTS).learner
    batches = list(free_batches(learner))
    header(
        "Model",
        "Precision",
        "Epoch s",
        "PyG's",
        "Speed-up",
        "Working MiB",
        "PyG's",
        "Val s",
        "Test",
    )
    for model in ("sage", "gat"):
        precisions = f"hardware.precision={','.join(PRECISIONS)}"
        results = sweep(*PRODUCTS, FANOUTS, f"model={model}", "train.epochs=3", precisions)
        for precision, result in zip(PRECISIONS, results, strict=True):
            step, memory = pyg_step(learner.data.features, batches, model, precision)
            theirs = step * result["sampler"]["steps_per_epoch"]
            ours, evaluation = last_epoch(result)
            row(
                model,
                precision,
                f"{ours:.3f}",
                f"{theirs:.3f}",
                f"{theirs / ours:.1f}",
                f"{result['peak_memory_mib']['working']:,.0f}",
                f"{memory:,.0f}",
                f"{evaluation:.2f}",
                f"{100 * result['test']:.2f}",
            )


def samplers():
    """On the arxiv shape, so that METIS and the trials take seconds."""
    arxiv = "dataset.nodes=169343", "dataset.degree=14", "dataset.train_fraction=0.54"
    results = sweep(*PRODUCTS, *arxiv, "train.epochs=2", f"sampler={','.join(SAMPLERS)}")
    header("Sampler", "Replayed", "Step ms", "Working MiB")
    for name, result in zip(SAMPLERS, results, strict=True):
        step = last_epoch(result)[0] / result["sampler"]["steps_per_epoch"]
        working = result["peak_memory_mib"]["working"]
        row(f"`{name}`", result["environment"]["replay"], f"{1000 * step:.1f}", f"{working:,.0f}")


def accuracy():
    experiments = "cora_gcn", "pubmed_sage", "cora_gat"
    hardware = [["hardware=cuda", f"hardware.precision={name}"] for name in PRECISIONS]
    hardware.insert(0, ["hardware=cpu"])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        runs = [
            [
                pool.submit(sweep, f"experiment={name}", *each, "hardware.threads=1", "seed=0,1,2")
                for each in hardware
            ]
            for name in experiments
        ]
    header("Experiment", "CPU", *PRECISIONS)
    for name, results in zip(experiments, runs, strict=True):
        row(f"`{name}`", *(percent(each.result()) for each in results))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tests, steps, samplers, accuracy)}
    for name in sys.argv[1:] or parts:
        start = time.perf_counter()
        parts[name]()
        print(f"\n{name}: {time.perf_counter() - start:.0f} s on {torch.cuda.get_device_name()}")
