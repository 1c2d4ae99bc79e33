"""The default recipe and `tune` on public graphs, as the first tables of docs/accuracy.md.

    python benchmarks/best.py [default] [tune] [trees] [deepwalk] [--runs N] [--only PATTERN]

Needs LightGBM, and the graphs in GNNSCALE_DATA. `tune` takes ten minutes for each graph and run.
"""

import argparse
import os
import re
import statistics
import tempfile
from pathlib import Path

import graphs
import numpy as np
from common import COMMAND, header, row, timed, train
from pyarrow import parquet
from scipy import sparse
from sklearn import metrics

DATA = Path(os.environ["GNNSCALE_DATA"])


def files(folder, *more):
    return ["dataset=files", f"dataset.path={DATA / folder}", *more]


# Each graph's settings, and the key that picks one of its splits if it has several.
GRAPHS = {
    "tolokers": (files("tolokers"), "dataset.split"),
    "minesweeper": (files("minesweeper"), "dataset.split"),
    "amazon_computers": (files("amazon_computers"), None),
    "coauthor_cs": (files("coauthor_cs"), None),
    "Cora": (["dataset=cora"], None),
    "CiteSeer": (["dataset=citeseer"], None),
    "PubMed": (["dataset=pubmed"], None),
    "reddit_banned": (files("reddit_banned"), "dataset.split_seed"),
    "german_credit": (files("german_credit", "dataset.label=GoodCustomer"), "dataset.split_seed"),
}
TABLES = "tolokers", "reddit_banned", "german_credit"


def runs_of(names):
    for name in (name for name in names if re.search(OPTIONS.only, name)):
        settings, key = GRAPHS[name]
        numbers = range(OPTIONS.first, OPTIONS.first + OPTIONS.runs)
        yield name, [[*settings, f"seed={n}", *([f"{key}={n}"] if key else [])] for n in numbers]


def percent(scores):
    listed = ", ".join(f"{100 * score:.1f}" for score in scores)
    return f"**{100 * statistics.mean(scores):.1f}** ({listed})"


def default():
    header("Graph", "Metric", "Test %", "Most seconds", "Without the graph")
    for name, runs in runs_of(GRAPHS):
        results = [train(*settings) for settings in runs]
        row(
            name,
            results[0]["metric"],
            percent([result["test"] for result in results]),
            f"{max(result['wall'] for result in results):.0f}",
            f"{100 * statistics.mean(each['baselines']['without_graph'] for each in results):.1f}",
        )


def tune():
    """With --once, only a graph's first run is a search, and the others train its winner."""
    header("Graph", "Test %", "Val %", "Most seconds")
    threads = f"hardware.threads={OPTIONS.threads}"
    for name, (first, *others) in runs_of(GRAPHS):
        with tempfile.TemporaryDirectory() as winner:
            results = [train("tune", *first, threads, folder=winner)]
            for settings in others:
                own = [key for key in settings if key not in GRAPHS[name][0]]
                command = ["--config-path", winner, *own] if OPTIONS.once else ["tune", *settings]
                results.append(train(*command, threads))
        scores = (percent([result[split] for result in results]) for split in ("test", "val"))
        row(name, *scores, f"{max(result['wall'] for result in results):.0f}")


def trees():
    """LightGBM over each node's columns and its neighbours' means, sized on validation."""
    import lightgbm

    def test_score(data):
        graph = data.graph
        edges = np.ones(graph.edges), graph.indices.numpy(), graph.indptr.numpy()
        own = data.features.to_dense().numpy()
        sums = sparse.csr_array(edges, shape=(graph.nodes, graph.nodes)) @ own
        x = np.c_[own, sums / graph.degree.clamp(min=1).numpy()[:, None]]
        fit, val, test = (
            (x[each.nodes], each.labels.numpy()) for each in (data.train, data.val, data.test)
        )
        models = [
            lightgbm.train(
                {"objective": "binary", "metric": "auc", "learning_rate": 0.03, "verbose": -1}
                | {"num_leaves": leaves, "feature_fraction": 0.7},
                lightgbm.Dataset(*fit),
                2000,
                [lightgbm.Dataset(*val)],
                callbacks=[lightgbm.early_stopping(100, verbose=False)],
            )
            for leaves in (7, 31, 127)
        ]
        best = max(models, key=lambda model: model.best_score["valid_0"]["auc"])
        return metrics.roc_auc_score(test[1], best.predict(test[0]))

    header("Graph", "LightGBM's test ROC-AUC %")
    for name, runs in runs_of(TABLES):
        row(name, percent([test_score(graphs.loaded(*settings)) for settings in runs]))


def deepwalk():
    """BlogCatalog with half the labels, a tenth of which validate.

    As in DeepWalk's paper, each other node is given its top k labels, k being its true count.
    """
    from scipy.io import loadmat

    matrices = loadmat(DATA / "blogcatalog" / "blogcatalog.mat")
    labels = matrices["group"].toarray().astype(np.uint8)
    scores = []
    seconds = []
    for seed in range(OPTIONS.runs):
        order = np.random.default_rng(seed).permutation(len(labels))
        val, fit, test = np.split(order, [len(order) // 20, len(order) // 2])
        with tempfile.TemporaryDirectory() as scratch:
            path, run, output = (Path(scratch) / name for name in ("g.npz", "run", "out.parquet"))
            edges = np.stack(matrices["network"].nonzero())
            np.savez(path, edge_index=edges, y=labels, train_idx=fit, val_idx=val, test_idx=test)
            result = train("dataset=files", f"dataset.path={path}", f"seed={seed}", folder=run)
            timed(*COMMAND, "predict", run, "-o", output)
            chances = np.column_stack(parquet.read_table(output).columns[2:])[test]
        ranks = (-chances).argsort(1).argsort(1)
        said = ranks < labels[test].sum(1, keepdims=True)
        scores.append(metrics.f1_score(labels[test], said, average="micro"))
        seconds.append(result["wall"])
    header("Graph", "Micro-F1 %", "Most seconds", "DeepWalk's, as published")
    row("BlogCatalog", percent(scores), f"{max(seconds):.0f}", 41.5)


SECTIONS = {section.__name__: section for section in (default, tune, trees, deepwalk)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--first", type=int, default=0, help="the first seed and split")
    parser.add_argument("--only", default="", help="the graphs whose names match this pattern")
    parser.add_argument("--threads", default="null", help="of a search")
    parser.add_argument("--once", action="store_true", help="search once for each graph")
    OPTIONS = parser.parse_intermixed_args()
    for name in OPTIONS.sections or SECTIONS:
        SECTIONS[name]()
