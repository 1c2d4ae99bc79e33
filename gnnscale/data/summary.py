"""What the user is told about a graph."""

import numpy as np
import torch

from gnnscale import ops
from gnnscale.console import say
from gnnscale.graph import Dataset

SHOWN_CLASSES = 12
HOMOPHILY_NODES = 200_000  # it is measured on the edges of at most this many, evenly spaced


def sizes(data: Dataset) -> dict[str, int]:
    parts = {"train": len(data.train), "val": len(data.val), "test": len(data.test)}
    return {
        "nodes": data.graph.nodes,
        "edges": data.graph.edges,
        "features": data.features.shape[1],
        "classes": len(data.classes),
        **parts,
    }


def describe(name: str, data: Dataset) -> None:
    graph, count = data.graph, sizes(data)
    say(
        f"{name}: {graph.nodes:,} nodes, {graph.edges:,} directed edges (mean degree "
        f"{graph.edges / graph.nodes:.1f}), {count['features']:,} features",
        "bold",
    )
    for note in data.about["notes"]:
        say(f"  {note}")
    if types := graph.types:
        for kind, size, width in zip(types.names, np.diff(types.starts), types.widths, strict=True):
            say(
                f"  {kind}: {size:,} nodes, {width:,} features"
                + ", labelled" * (kind == types.names[types.labelled])
            )
        say(f"  relations: {', '.join(map(types.title, types.relations))}")
    if data.classes:
        names = ", ".join(data.classes[:SHOWN_CLASSES]) + ", ..." * (
            len(data.classes) > SHOWN_CLASSES
        )
        kinds = {
            "classes": f"{len(data.classes):,} classes ({names})",
            "multilabel": f"any of {len(data.classes):,} labels ({names})",
        }
        first, last = data.about["subjects"]
        unused = last - first - count["train"] - count["val"] - count["test"]
        say(f"  to predict: {kinds.get(data.task, 'a number')}")
        say(
            f"  split: {count['train']:,} train, {count['val']:,} val, {count['test']:,} test, "
            f"{unused:,} unlabelled or unused"
        )


def describe_structure(data: Dataset) -> None:
    graph = data.graph
    low, median, high, top = np.percentile(graph.degree.numpy(), [0, 50, 99, 100], method="lower")
    say(
        f"in-degree: least {low:,.0f}, median {median:,.0f}, 99th percentile {high:,.0f}, most "
        f"{top:,.0f}"
    )
    linked = graph.degree > 0
    for sources in () if graph.symmetric else graph.indices.split(2**22):
        linked[sources] = True
    say(f"isolated nodes: {graph.nodes - int(linked.sum()):,}")
    if graph.types and graph.slots is not None:
        totals = graph.slots.diff().view(graph.nodes, -1).sum(0).tolist()
        for relation, count in zip(graph.types.relations, totals, strict=True):
            say(f"{graph.types.title(relation)}: {count:,} edges")
    labelled = torch.cat([data.train, data.val, data.test])
    if not len(labelled):
        say("no labels: name their column with dataset.label")
    elif data.task == "regression":
        values = data.labels[labelled]
        say(
            f"label: mean {values.mean():.4g}, deviation {values.std():.4g}, from "
            f"{values.min():.4g} to {values.max():.4g}"
        )
    else:
        labels = data.labels[labelled]
        counts = (
            labels.sum(0)
            if data.task == "multilabel"
            else labels.bincount(minlength=len(data.classes))
        )
        say("class balance, over the split's nodes:")
        for number in counts.argsort(descending=True, stable=True)[:SHOWN_CLASSES]:
            say(
                f"  {data.classes[number]}: {counts[number]:,} "
                f"({counts[number] / len(labelled):.1%})"
            )
        if len(counts) > SHOWN_CLASSES:
            say(f"  and {len(counts) - SHOWN_CLASSES:,} more, the rarest with {counts.min():,}")
        if data.task == "classes":
            _describe_homophily(data, labelled, float((counts / len(labelled)).square().sum()))


def _describe_homophily(data: Dataset, labelled: torch.Tensor, by_chance: float) -> None:
    """In a typed graph, over random walks of two steps, since labelled nodes rarely touch."""
    graph, alike, pairs = data.graph, 0, 0
    first, last = data.about["subjects"]
    for nodes in ops.split(
        graph, labelled[:: len(labelled) // HOMOPHILY_NODES + 1].contiguous(), 2**22, 8, 1
    ):
        if graph.types:
            here, _, there = ops.walk(graph, nodes.repeat(8), 2, ops.Key.of(0))
        else:
            edges = ops.in_edges(graph, nodes)
            here, there = ops.per_edge(edges, nodes), edges.sources
        counted = (there != here) & (there >= first) & (there < last) & (data.labels[there] >= 0)
        alike, pairs = (
            alike + int((counted & (data.labels[there] == data.labels[here])).sum()),
            pairs + int(counted.sum()),
        )
    joins = "walks of two steps" if graph.types else "edges"
    if pairs:
        say(
            f"homophily: {alike / pairs:.3f} of the {joins} between labelled nodes stay within a "
            f"class ({by_chance:.3f} by chance)"
        )
