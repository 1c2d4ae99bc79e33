"""The benchmarks' inputs, made once in a work folder."""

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


def shape(work, name):
    kind, scale = SHAPES[name]
    path = work / f"{kind}-{scale}.npz"
    if not path.exists():
        timed(sys.executable, PEERS / "make_graph.py", kind, path, "--scale", scale)
    return path


def loaded(*settings):
    from gnnscale.config import overrides, parse
    from gnnscale.config.build import load_dataset
    from gnnscale.runtime.console import console

    console.quiet = True
    return load_dataset(parse(overrides.composed(list(settings))).dataset)


def _edge_index(graph):
    return np.stack(
        [graph.indices.numpy(), np.repeat(np.arange(graph.nodes), graph.indptr.diff())]
    ).astype(np.int64)


def exported(work, name):
    """A public graph as an .npz, which a peer loads faster than the raw files."""
    data, path = loaded(f"dataset={name}"), work / f"{name}.npz"
    parts = {f"{part}_idx": getattr(data, part).long() for part in ("train", "val", "test")}
    np.savez(
        path, x=data.features, y=data.labels.long(), edge_index=_edge_index(data.graph), **parts
    )
    return path


def exported_typed(work, settings, model, most):
    """For HAN, with the very meta-path neighbours that we train on."""
    from gnnscale.transforms.metapaths import metapath_graph, short_paths

    data = loaded(*settings)
    if model == "han":
        data = metapath_graph(data, short_paths(data.graph.types), most)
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
    first, last = data.about["subjects"]
    path, labels = work / "typed.npz", data.labels[first:last].long()
    np.savez(
        path,
        y=labels,
        train_idx=data.train.long() - first,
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
