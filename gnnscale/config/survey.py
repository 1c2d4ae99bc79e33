"""Measure what a recipe goes by. Of the labels, only the training ones are read."""

import torch

from gnnscale import ops
from gnnscale.config.recipes import Features, Survey
from gnnscale.core.dataset import Dataset
from gnnscale.core.sparse import SparseRows
from gnnscale.runtime.memory import Memory
from gnnscale.transforms.homophily import assortativity

FEWEST_PAIRS = 40  # with fewer edges between training nodes, homophily is unknown
MOST_TABLE_COLUMNS = 256
SAMPLE_ROWS = 1_000


def survey(data: Dataset, memory: Memory, is_inductive: bool, task: str = "node") -> Survey:
    graph = data.graph
    features = data.features
    is_sparse = isinstance(features, SparseRows)
    return Survey(
        nodes=graph.nodes,
        edges=graph.edges,
        labels=len(data.train),
        label_kind=data.schema.label_kind,
        features=_kind_of_features(data),
        width=features.shape[1],
        entries=features.nbytes // 8 if is_sparse else graph.nodes * features.shape[1],
        homophily=None if data.links or data.listed is not None else _homophily(data),
        is_typed=graph.types is not None,
        task=task if data.links or data.schema.sets else "node",
        edge_width=data.schema.edge_features,
        members=len(data.train.nodes) if data.schema.sets else 0,
        is_collection=data.schema.is_collection,
        is_bipartite=bool(data.links and data.links.is_bipartite),
        is_inductive=is_inductive,
        is_timed=graph.clock is not None,
        spare_bytes=memory.spare,
    )


def _homophily(data: Dataset) -> float | None:
    labels = data.train.labels
    assert labels is not None
    if data.schema.label_kind == "multilabel":
        labels = labels.float().where(labels <= 1, torch.nan)
    elif data.schema.label_kind == "regression":
        labels = labels.view(len(labels), -1)
    homophily, pairs = assortativity(data.graph, data.train.nodes, labels)
    return round(homophily, 3) if pairs >= FEWEST_PAIRS else None


def _kind_of_features(data: Dataset) -> Features:
    """Words are many and mostly zero. A table has few columns, some skewed or off centre."""
    if data.schema.structural:
        return "structure"
    if isinstance(data.features, SparseRows):
        return "words"
    nodes = data.train.nodes[:: len(data.train.nodes) // SAMPLE_ROWS + 1].flatten().contiguous()
    rows = ops.take_rows(data.features, nodes).double()
    if rows.shape[1] > MOST_TABLE_COLUMNS:
        return "words" if 2 * rows.count_nonzero() < rows.numel() else "vectors"
    if data.graph.types:
        return "vectors"
    deviations, means = torch.std_mean(rows, 0, correction=0)
    skewness = ((rows - means) / deviations).pow(3).mean(0)
    is_uneven = (skewness.abs() > 1.5) | ((means.abs() > 3 * deviations) & (deviations > 0))
    return "table" if is_uneven.any() else "vectors"
