"""Preparing a graph, and the cache that holds it."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnscale.datasets.files import Files
from gnnscale.datasets.synthetic import Karate, Synthetic
from gnnscale.errors import UserError
from gnnscale.store import adjacency, prepared
from gnnscale.store.cache import cached_folder
from gnnscale.store.labels import draw_split
from gnnscale.store.source import EdgeChunk, RawGraph, Source
from gnnscale.transforms.inductive import TrainingPart

from support import adjacency_of, assert_close, labels_by_node, small_npz

edges = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(1, 9)), max_size=30)


@given(st.lists(edges, max_size=4), st.booleans(), st.booleans())
def test_edges_are_sorted_and_merged_across_chunks(tmp_path_factory, chunks, directed, weighted):
    sums, counts = np.zeros((2, 12, 12), np.float32)
    for u, v, weight in (edge for chunk in chunks for edge in chunk if edge[0] != edge[1]):
        for at in [(v, u)] if directed else [(v, u), (u, v)]:
            sums[at] += weight if weighted else 1
            counts[at] += 1
    given = [EdgeChunk(*np.array(chunk, int).reshape(-1, 3).T[: 2 + weighted]) for chunk in chunks]
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adjacency, "MERGE", 7)
        prepared.write_store(
            RawGraph("g", 12, given, [np.ones((12, 1))], None, directed=directed),
            folder,
            Source(),
        )
    graph = prepared.open_store(folder).graph
    assert_close(adjacency_of(graph), torch.tensor(sums / counts.clip(1)))
    assert graph.indices.tolist() == counts.nonzero()[1].tolist()


def test_a_changed_file_is_never_served_stale(tmp_path):
    path = small_npz(tmp_path)
    before, first = path.stat(), prepared.load(Files(path=str(path)))
    assert prepared.load(Files(path=str(path))).folder == first.folder
    time.sleep(0.02)
    small_npz(tmp_path, x=np.full((8, 2), 7, np.float32))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert (prepared.load(Files(path=str(path))).features == 7).all()
    assert list(tmp_path.iterdir()) == [path]


def test_simultaneous_runs_build_once_and_a_failure_leaves_nothing(tmp_path):
    builds = []

    def build(folder):
        builds.append(folder)
        (folder / "part").write_text("whole")
        time.sleep(0.1)
        if len(builds) == 1:
            raise OSError("disk full")

    with pytest.raises(OSError):
        cached_folder(tmp_path / "item", "", build)
    assert not (tmp_path / "item").exists()
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(
                lambda _: (cached_folder(tmp_path / "item", "", build) / "part").read_text(),
                range(4),
            )
        )
    assert (found, len(builds)) == (["whole"] * 4, 2)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"edge_index": np.array([[0], [8]])}, "names node 8"),
        ({"edge_index": np.array([[-1], [2]])}, "names node -1"),
        ({"edge_index": np.array([[0.5], [2]])}, "whole numbers"),
        ({"edge_index": np.zeros((3, 3), int)}, "2 rows"),
        ({"x": np.full((8, 2), np.inf)}, "feature 0 of node 0 is inf"),
        ({"x": np.array([{}] * 8)}, "plain array"),
        ({"y": np.zeros(8, int)}, "1 distinct"),
        ({"y": np.arange(7)}, "shape .7,. for 8 nodes"),
        ({"edge_index": None}, "has no edges"),
        ({"val_idx": np.array([0, 4])}, "both the train and val"),
        ({"test_idx": np.array([], int)}, "test split has no labelled node"),
        ({"test_idx": np.array([99])}, "names node 99"),
    ],
)
def test_a_bad_npz_gets_a_message(tmp_path, arrays, message):
    with pytest.raises(UserError, match=message):
        prepared.load(Files(path=str(small_npz(tmp_path, **arrays))))


def test_a_large_npz_is_mapped_and_reads_the_same(tmp_path):
    x = np.asfortranarray(np.random.default_rng(0).random((50, 90_000), np.float32))
    assert_close(
        prepared.load(Files(path=str(small_npz(tmp_path, x=x, y=np.arange(50) % 2)))).features,
        torch.tensor(x),
    )


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=300), st.integers(0, 9))
def test_drawn_splits_are_stratified(labels, seed):
    labels = np.array(labels)
    split = draw_split(labels, seed)
    assert sorted(np.concatenate(split)) == np.flatnonzero(labels >= 0).tolist()
    for label in set(labels) - {-1}:
        shares = [(labels[part] == label).sum() for part in split]
        assert shares[0] > 0
        assert shares == pytest.approx(np.array([0.6, 0.2, 0.2]) * sum(shares), abs=1.7)


def test_synthetic_has_hubs_and_homophily():
    data = prepared.load(Synthetic(nodes=5000))
    graph = data.graph
    assert graph.degree.max() > 20 * graph.degree.median()
    alike = labels_by_node(data)[graph.indices] == labels_by_node(data).repeat_interleave(
        graph.indptr.diff()
    )
    assert 0.5 < alike.float().mean() < 0.7


def test_karate_is_the_two_clubs():
    data = prepared.load(Karate())
    assert (data.graph.nodes, data.graph.edges, data.schema.classes) == (
        34,
        156,
        ["Mr. Hi", "Officer"],
    )
    assert not prepared.load(Karate(split_seed=1)).train.nodes.equal(data.train.nodes)


def test_the_inductive_graph_holds_training_nodes_alone():
    data = prepared.load(Synthetic(nodes=300))
    part = TrainingPart()(data)
    kept = data.train.nodes
    assert_close(adjacency_of(part.graph), adjacency_of(data.graph)[kept][:, kept])
    assert part.features.equal(data.features[kept])
    assert part.train.nodes.tolist() == list(range(len(kept)))
    assert part.train.labels.equal(labels_by_node(data)[kept])
