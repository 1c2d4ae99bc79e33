"""Links and edges with default settings, as the tables of docs/accuracy.md and docs/speed.md.

    python benchmarks/links.py [small] [gowalla] [top] [ratings] [products]

Needs the public graphs in GNNSCALE_DATA, and an idle machine.
"""

import os
import statistics
import sys
import time
from pathlib import Path

import graphs
from common import header, row, train

DATA = Path(os.environ["GNNSCALE_DATA"])
CITESEER = DATA / "citeseer_links"
GOWALLA = f"dataset.path={DATA / 'gowalla' / 'edges.parquet'}", "dataset.bipartite=true"
RATINGS = [
    f"dataset.edges={DATA / 'movielens_small' / 'ratings.csv'}",
    *["dataset.source=userId", "dataset.target=movieId", "dataset.bipartite=true"],
    "dataset.split=random",
]
# Each graph's settings, and how many seeds it takes.
SMALL = {
    "citeseer_links": (
        [f"dataset.path={CITESEER / 'graph'}", f"task.negatives={CITESEER / 'negatives.csv'}"],
        5,
    ),
    **{
        name: ([f"dataset.path={DATA / 'seal' / name}.mat"], 3)
        for name in ("USAir", "Power", "Yeast")
    },
    "movielens_small": (RATINGS, 1),
}


def report(name, results):
    def mean(figure):
        return f"{100 * statistics.mean(map(figure, results)):.1f}"

    best = max(results[0]["baselines"], key=results[0]["baselines"].get)
    row(
        name,
        results[0]["metric"],
        mean(lambda result: result["test"]),
        f"{mean(lambda result: result['baselines'][best])} (`{best}`)",
        mean(lambda result: result["test_scores"]["roc_auc"]),
        f"{max(result['wall'] for result in results):.0f}",
    )


def link(*settings, **options):
    return train("task=link", "dataset=files", *settings, **options)


TITLES = "Graph", "Metric", "Test %", "Best baseline", "ROC-AUC %", "Most seconds"


def small():
    header(*TITLES)
    for name, (settings, seeds) in SMALL.items():
        report(name, [link(*settings, f"seed={n}", f"task.split_seed={n}") for n in range(seeds)])


def gowalla():
    header(*TITLES)
    report("gowalla", [link(*GOWALLA)])


def top():
    """Every Gowalla user's top 20, beside chunked `matmul` and `topk` on the same rows."""
    import torch

    from gnnscale import ops
    from gnnscale.tasks.ranking import top_lists

    keys = "model=lightgcn", "sampler=full", "sampler.batch_size=8192", "train.max_steps=30"
    parts = graphs.built("task=link", "dataset=files", *GOWALLA, *keys)
    next(parts.loop.epochs())
    links = parts.data.links
    users = torch.arange(links.sources.start, links.sources.stop).int()
    torch.set_grad_enabled(False)
    every_node = torch.arange(parts.data.graph.nodes).int()
    scorer = parts.task.scorer(parts.network.head, parts.inference.encode, every_node)
    items = scorer.embeddings.table[links.targets.start : links.targets.stop]

    def by_torch(size):
        for part in users.split(size):
            scores = scorer.embeddings.table[part] @ items.T
            known = ops.in_edges(*links.targets_of(part))
            rows = ops.per_edge(known, torch.arange(len(part)))
            scores[rows, known.sources - links.targets.start] = -torch.inf
            yield scores.topk(20)

    def seconds(chunks):
        start = time.perf_counter()
        for _ in chunks:
            pass
        return time.perf_counter() - start

    size = min((64, 256, 1024), key=lambda size: seconds(by_torch(size)))
    rounds = [
        (seconds(top_lists(scorer, links, users, 20)), seconds(by_torch(size))) for _ in range(3)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    header("Top 20 of every user, s", "`matmul` and `topk`", "Speed-up")
    row(f"{ours:.2f}", f"{theirs:.2f}", f"**{theirs / ours:.1f}**")


def ratings():
    result = train(
        "task=edge", "dataset=files", *RATINGS, "dataset.label=rating", "task.metric=rmse"
    )
    header("Test RMSE", *(f"`{name}`" for name in result["baselines"]), "Seconds")
    row(
        *(f"{score:.3f}" for score in (result["test"], *result["baselines"].values())),
        f"{result['wall']:.0f}",
    )


def products():
    result = train("task=link", *graphs.PRODUCTS.split(), "hardware.memory=3GiB")
    header(*TITLES)
    report("products shape", [result])
    print(f"Peak: {result['peak_memory_mib']['budgeted']:,.0f} MiB; {result['seconds']}")


if __name__ == "__main__":
    for section in (small, gowalla, top, ratings, products):
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
