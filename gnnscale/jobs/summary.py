"""What the user is told about a graph."""

import numpy as np
import torch
from torch import Tensor

from gnnscale.core.dataset import Dataset
from gnnscale.core.graph import Graph
from gnnscale.core.sparse import SparseRows
from gnnscale.core.time import spelled
from gnnscale.runtime.console import say, warn
from gnnscale.store.source import Subject
from gnnscale.transforms.homophily import neighbouring

SHOWN_CLASSES = 12


def describe(name: str, data: Dataset, subject: Subject = "nodes") -> None:
    graph = data.graph
    schema = data.schema
    width = max(schema.types.widths) if schema.types else schema.features
    form = " (sparse)" if isinstance(data.features, SparseRows) else ""
    of_edges = f", and {schema.edge_features:,} for each edge" if schema.edge_features else ""
    say(
        f"{name}: {graph.nodes:,} nodes, {graph.edges:,} directed edges (mean degree "
        f"{graph.edges / graph.nodes:.1f}), {width:,} features{form}{of_edges}",
        "bold",
    )
    if data.listed is not None and data.listed.indptr is not None:
        sizes = data.listed.indptr.diff()
        say(
            f"  {schema.sets:,} {'graphs' if schema.is_collection else 'subgraphs'}, of "
            f"{sizes.min():,} to {sizes.max():,} nodes (mean {sizes.float().mean():.1f})"
        )
    table = ""
    for note in schema.notes:
        if not note.startswith(" "):
            table = note.partition(":")[0]
        if note in schema.caveats:
            warn(f"  {note}", None, table if note.startswith(" ") else "")
        else:
            say(f"  {note}")
    if types := graph.types:
        for kind, size, width in zip(types.names, np.diff(types.starts), types.widths, strict=True):
            labelled = (
                ", labelled" if kind == types.names[types.labelled] and subject == "nodes" else ""
            )
            say(f"  {kind}: {size:,} nodes, {width:,} features{labelled}")
        say(f"  relations: {', '.join(map(types.title, types.relations))}")
    if timeline := schema.timeline:
        last = spelled(timeline.last, timeline.are_dates)
        say(f"  each example sees only what came before its time; the last row is of {last}")
    if schema.classes and (subject == "nodes" or data.listed is not None):
        names = ", ".join(schema.classes[:SHOWN_CLASSES])
        if len(schema.classes) > SHOWN_CLASSES:
            names += ", ..."
        kinds = {
            "classes": f"{len(schema.classes):,} classes ({names})",
            "multilabel": f"any of {len(schema.classes):,} labels ({names})",
            "regression": "a number" if len(schema.classes) == 1 else f"the numbers {names}",
        }
        train, val, test = map(len, (data.train, data.val, data.test))
        unused = (
            len(schema.labelled_nodes if data.listed is None else data.listed) - train - val - test
        )
        say(f"  to predict: {kinds[schema.label_kind]}")
        parts = (
            f"split: {train:,} train, {val:,} val, {test:,} test" if train else f"{test:,} labelled"
        )
        say(f"  {parts}, {unused:,} unlabelled or unused")


def describe_links(data: Dataset) -> None:
    assert data.links is not None
    types = data.schema.types
    relation = f" of {types.title(types.relations[data.links.relation])}" if types else ""
    carrying = "the earlier ones" if data.graph.clock else f"{data.links.edges:,}"
    say(
        f"  edges{relation}: {carrying} carry messages; the examples are "
        f"{len(data.train):,} train, {len(data.val):,} val, {len(data.test):,} test"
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
    if graph.types and graph.relation_indptr is not None:
        totals = graph.relation_indptr.diff().view(graph.nodes, -1).sum(0).tolist()
        for relation, count in zip(graph.types.relations, totals, strict=True):
            say(f"{graph.types.title(relation)}: {count:,} edges")


def describe_labels(data: Dataset) -> None:
    schema = data.schema
    splits = data.train, data.val, data.test
    nodes = torch.cat([split.nodes for split in splits])
    labels = torch.cat([nodes[:0] if split.labels is None else split.labels for split in splits])
    if not len(labels):
        say("no labels: name their column with dataset.label")
    elif schema.label_kind == "regression":
        labels = labels[~labels.isnan()]
        say(
            f"label: mean {labels.mean():.4g}, deviation {labels.std():.4g}, from "
            f"{labels.min():.4g} to {labels.max():.4g}"
        )
    elif schema.label_kind == "multilabel":
        _describe_balance(schema.classes, (labels == 1).sum(0), len(labels))
    else:
        counts = labels.bincount(minlength=len(schema.classes))
        _describe_balance(schema.classes, counts, len(labels))
        if data.listed is None:
            _describe_homophily(
                data.graph, nodes, labels, float((counts / len(nodes)).square().sum())
            )


def _describe_balance(classes: list[str], counts: Tensor, nodes: int) -> None:
    say("class balance, over the split:")
    for number in counts.argsort(descending=True, stable=True)[:SHOWN_CLASSES]:
        say(f"  {classes[number]}: {counts[number]:,} ({counts[number] / nodes:.1%})")
    if len(counts) > SHOWN_CLASSES:
        say(f"  and {len(counts) - SHOWN_CLASSES:,} more, the rarest with {counts.min():,}")


def _describe_homophily(graph: Graph, nodes: Tensor, labels: Tensor, by_chance: float) -> None:
    alike = pairs = 0
    for here, there in neighbouring(graph, nodes):
        alike += int((labels[here] == labels[there]).sum())
        pairs += len(here)
    joins = "walks of two steps" if graph.types else "edges"
    if pairs:
        say(
            f"homophily: {alike / pairs:.3f} of the {joins} between labelled nodes stay within a "
            f"class ({by_chance:.3f} by chance)"
        )
