"""The benchmarks' inputs, made once in a work folder."""

import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from common import timed
from pyarrow import csv, parquet

PEERS = Path(__file__).parent / "peers"
SHAPES = {
    "products/4": ("products", 0.25),
    "products": ("products", 1),
    "arxiv": ("arxiv", 1),
    "arxiv x10": ("arxiv", 10),
    "reddit/4": ("reddit", 0.25),
    "hub": ("hub", 1),
}


# The same shape, as the synthetic dataset makes it.
PRODUCTS = (
    "dataset.nodes=2449029 dataset.degree=60 dataset.width=100 dataset.classes=47 "
    "dataset.train_fraction=0.08"
)
PUBLIC = ("amazon_computers", "coauthor_cs", "tolokers")  # folders in GNNSCALE_DATA


def shape(work, name):
    """A graph as an .npz that the peers read too."""
    if name in PUBLIC:
        folder = Path(os.environ["GNNSCALE_DATA"]) / name
        return exported(work, name, "dataset=files", f"dataset.path={folder}")
    kind, scale = SHAPES[name]
    path = work / f"{kind}-{scale}.npz"
    if not path.exists():
        timed(sys.executable, PEERS / "make_graph.py", kind, path, "--scale", scale)
    return path


def built(*settings):
    """A run's parts, in this process."""
    from gnnscale.config import overrides
    from gnnscale.config.build import build
    from gnnscale.config.settings import parse
    from gnnscale.engine.ranks import Ranks
    from gnnscale.jobs.machine import open_device
    from gnnscale.runtime.console import console

    console.quiet = True
    config = parse(overrides.composed(list(settings)))
    return build(config, Ranks(device=open_device(config.hardware)))


def loaded(*settings):
    return built(*settings).stored


def _labels(data):
    """For each node, and 0 where it is unknown."""
    labels = np.zeros(data.graph.nodes, np.int64)
    for split in (data.train, data.val, data.test):
        labels[split.nodes] = split.labels
    return labels


def _edge_index(graph):
    return np.stack(
        [graph.indices.numpy(), np.repeat(np.arange(graph.nodes), graph.indptr.diff())]
    ).astype(np.int64)


def exported(work, name, *settings):
    """A public graph as an .npz, which a peer loads faster than the raw files."""
    path = work / f"{name}.npz"
    if path.exists():
        return path
    data = loaded(*settings)
    parts = {f"{part}_idx": getattr(data, part).nodes.long() for part in ("train", "val", "test")}
    x = data.features.to_dense()
    np.savez(path, x=x, y=_labels(data), edge_index=_edge_index(data.graph), **parts)
    return path


def exported_typed(work, settings, model, most):
    """For HAN, with the very meta-path neighbours that we train on."""
    from gnnscale.transforms.metapaths import MetaPaths, short_paths

    data = loaded(*settings)
    if model == "han":
        data = MetaPaths(tuple(short_paths(data.graph.types)), most)(data)
    types, edges, arrays = data.graph.types, _edge_index(data.graph), {}
    for kind, name in enumerate(types.names):
        arrays[f"x_{name}"] = data.features[
            slice(*types.starts[kind : kind + 2]), : max(1, types.widths[kind])
        ].contiguous()
    for number, relation in enumerate(types.relations):
        firsts = [[types.starts[relation.source]], [types.starts[relation.destination]]]
        arrays[types.title(relation).replace("-", "_")] = (
            edges[:, data.graph.relation.numpy() == number] - firsts
        )
    first, last = types.labelled_nodes.start, types.labelled_nodes.stop
    path, labels = work / "typed.npz", _labels(data)[first:last]
    np.savez(
        path,
        y=labels,
        train_idx=data.train.nodes.long() - first,
        labelled=types.names[types.labelled],
        **arrays,
    )
    return path


def tables(work, edges, ending="csv"):
    """Text ids, ten edges a node, and four columns of numbers."""
    folder, rng, nodes = work / f"tables-{edges}-{ending}", np.random.default_rng(0), edges // 10
    if not folder.exists():
        folder.mkdir()
        ids = pc.binary_join_element_wise(
            "user_", pa.array(rng.permutation(nodes)).cast(pa.string()), ""
        )
        labels = pa.array(list("abcde")).take(rng.integers(5, size=nodes))
        node_rows = [
            pa.table(
                {
                    "id": ids,
                    **{f"x{i}": rng.random(nodes).round(4) for i in range(4)},
                    "label": labels,
                }
            )
        ]
        edge_rows = (
            pa.table(
                {end: ids.take(rng.integers(nodes, size=10**6)) for end in ("source", "target")}
            )
            for _ in range(edges // 10**6)
        )
        for name, parts in (("nodes", iter(node_rows)), ("edges", edge_rows)):
            first = next(parts)
            with pa.output_stream(folder / f"{name}.{ending}") as file:
                kind = parquet.ParquetWriter if ending == "parquet" else csv.CSVWriter
                with kind(file, first.schema) as writer:
                    writer.write_table(first)
                    for part in parts:
                        writer.write_table(part)
    return folder


def events(work, nodes, count, width=0):
    """A year of events between nodes of power-law activity, and 100,000 nodes at times to label.

    With features, it also has the arrays for a peer.
    """
    folder, random = work / f"events-{nodes}-{count}-{width}", np.random.default_rng(0)
    if folder.exists():
        return folder
    folder.mkdir()
    ids = random.permutation(nodes).astype(np.int32)

    def draw(size):
        return ids[(nodes * random.random(size) ** 2).astype(np.int32)]

    def moments(size):
        return 1_700_000_000 + random.integers(365 * 86_400, size=size)

    ends, times = np.stack([draw(count), draw(count)]), moments(count)
    table = pa.table({"source": ends[0], "target": ends[1], "timestamp": times})
    parquet.write_table(table, folder / "edges.parquet")
    examples, example_time = draw(100_000), moments(100_000)
    labels = (np.bincount(ends[0], minlength=nodes)[examples] > count / nodes).astype(np.int64)
    table = pa.table({"id": examples, "timestamp": example_time, "label": labels})
    parquet.write_table(table, folder / "examples.parquet")
    if width:
        x = random.standard_normal((nodes, width), np.float32)
        np.save(folder / "features.npy", x)
        parquet.write_table(pa.table({"id": np.arange(nodes)}), folder / "nodes.parquet")
        own = {"examples": examples, "example_time": example_time, "y": labels}
        np.savez(work / f"{folder.name}.npz", x=x, ends=ends, time=times, **own)
    return folder
