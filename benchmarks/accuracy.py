"""Test accuracy on the public graphs, as the Markdown tables of docs/accuracy.md.

    python benchmarks/accuracy.py [samplers] [published] [typed] [depth]

Needs the Planetoid and IMDB files, in GNNSCALE_DATA or by download.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from common import SAMPLERS, header, percent, row, sweep

GRAPHS = ("cora", "citeseer", "pubmed")
PUBLISHED = {
    "gcn": (81.5, 70.3, 79.0),
    "gat": (83.0, 72.5, 79.0),
    "sage": (83.3, 71.1, 78.3),
    "sgc": (81.0, 71.9, 78.9),
}
EXPERIMENTS = {
    **{
        f"{graph}_{model}": figure
        for model in ("gcn", "gat")
        for graph, figure in zip(GRAPHS, PUBLISHED[model], strict=True)
    },
    "cora_sage": "80 to 83",
    "cora_tutorial_gcn": 80.6,
    "cora_tutorial_gat": 80.0,
    "pubmed_sage": 78.3,
    "pubmed_cluster_gcn": 79.7,
}
TYPED = [
    *(f"experiment=imdb_{name}" for name in ("han", "han_sampled", "hgt", "hgt_sampled")),
    *(f"dataset=imdb model={name}" for name in ("han", "hgt", "mlp")),
]


def scores(settings, seeds):
    """For each setting, a cell for each value of the list in it. A run takes one core."""

    def cells(setting):
        results = sweep(*setting.split(), "hardware.threads=1", f"seed=range({seeds})")
        return [percent(results[start : start + seeds]) for start in range(0, len(results), seeds)]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        yield from pool.map(cells, settings)


def samplers():
    header("Model", "Sampler", "Cora", "CiteSeer", "PubMed")
    pairs = [(model, sampler) for model in ("gcn", "sage") for sampler in SAMPLERS]
    pairs += [(model, "neighbor") for model in ("gat", "sgc", "sign")]
    settings = [
        f"model={model} sampler={sampler} dataset={','.join(GRAPHS)}" for model, sampler in pairs
    ]
    for (model, sampler), cells in zip(pairs, scores(settings, 5), strict=True):
        if model in PUBLISHED and (sampler == "full" or model in ("gat", "sgc")):
            row(model, "*published*", *(f"*{figure}*" for figure in PUBLISHED[model]))
        row(model, "" if model in ("sgc", "sign") else sampler, *cells)


def published():
    header("`experiment=`", "Test accuracy", "Published")
    for (name, figure), cells in zip(
        EXPERIMENTS.items(), scores([f"experiment={name}" for name in EXPERIMENTS], 10), strict=True
    ):
        row(name, *cells, figure)


def typed():
    header("Setting", "Test accuracy")
    for setting, cells in zip(TYPED, scores(TYPED, 5), strict=True):
        row(f"`{setting}`", *cells)


def depth():
    depths, network = (4, 8, 16), "model=gcn model.residual=true model.norm=layer train.epochs=30"
    header("Sampler", *(f"{layers} layers" for layers in depths))
    for sampler in ("cluster", "gas"):
        settings = f"dataset=pubmed sampler={sampler} {network}".split()
        found = [sweep(*settings, f"model.layers={layers}", "seed=0,1,2") for layers in depths]
        memory = [max(result["peak_memory_mib"]["working"] for result in runs) for runs in found]
        row(
            sampler,
            *(f"{percent(runs)}, {mib:.0f} MiB" for runs, mib in zip(found, memory, strict=True)),
        )


if __name__ == "__main__":
    for table in (samplers, published, typed, depth):
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table()
