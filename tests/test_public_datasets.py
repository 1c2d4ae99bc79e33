"""The public datasets' readers and downloads."""

import functools
import gzip
import hashlib
import http.server
import json
import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import torch
from torch_geometric.io import read_planetoid_data

from gnnscale.datasets.download import fetch
from gnnscale.errors import UserError

from support import adjacency_of, assert_close, labels_by_node, loaded

X, Y = np.arange(12, dtype=np.float32).reshape(6, 2) / 4, np.array([0, 1, 2, 0, 1, 2])
EDGES, SPLIT = np.array([[0, 1, 4], [1, 2, 3]]), [[0, 1, 2], [3], [4, 5]]
MATRIX = scipy.sparse.coo_matrix((np.ones(3), EDGES), (6, 6))


def write_reddit(folder):
    np.savez(folder / "reddit_data.npz", feature=X, label=Y, node_types=[1, 1, 1, 2, 3, 3])
    scipy.sparse.save_npz(folder / "reddit_graph.npz", MATRIX)


def write_flickr(folder):
    scipy.sparse.save_npz(folder / "adj_full.npz", MATRIX.tocsr())
    np.save(folder / "feats.npy", X.astype(float))
    (folder / "class_map.json").write_text(json.dumps(dict(enumerate(Y.tolist()))))
    (folder / "role.json").write_text(json.dumps(dict(zip(["tr", "va", "te"], SPLIT, strict=True))))


def write_ogb(folder, split):
    tables = {"raw/edge": EDGES.T, "raw/node-feat": X, "raw/node-label": Y}
    tables |= {
        f"split/{split}/{name}": nodes
        for name, nodes in zip(["train", "valid", "test"], SPLIT, strict=True)
    }
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(folder / f"{name}.csv.gz", "wt") as file:
            np.savetxt(file, table, "%g", ",")


LAYOUTS = {
    "reddit": ("reddit/raw", write_reddit),
    "flickr": ("flickr/raw", write_flickr),
    "arxiv": ("ogbn_arxiv", functools.partial(write_ogb, split="time")),
    "products": ("ogbn_products", functools.partial(write_ogb, split="sales_ranking")),
}


def assert_is_the_sample(data):
    assert_close(adjacency_of(data.graph), torch.tensor((MATRIX + MATRIX.T).toarray()).float())
    assert (data.features.tolist(), labels_by_node(data).tolist()) == (X.tolist(), Y.tolist())
    assert [part.nodes.tolist() for part in (data.train, data.val, data.test)] == SPLIT


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(tmp_path, name):
    place, write = LAYOUTS[name]
    (tmp_path / place).mkdir(parents=True)
    write(tmp_path / place)
    assert_is_the_sample(loaded(f"dataset={name}", f"dataset.root='{tmp_path}'"))


@pytest.fixture
def server(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            output.write(source.read(20 if "short" in self.path else -1))

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        write_ogb(tmp_path / "site" / "arxiv", "time")
        for name in ("arxiv", "short"):
            shutil.make_archive(tmp_path / name, "zip", tmp_path / "site")
        (tmp_path / "broken.zip").write_bytes(b"not a zip")
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize("bad", ["absent.zip", "short.zip", "broken.zip", "site"])
def test_a_failed_download_leaves_nothing_and_can_be_tried_again(tmp_path, server, bad):
    settings = "dataset=arxiv", f"dataset.root='{tmp_path}/root'"
    with pytest.raises(UserError, match=r"downloading .* failed.*dataset\.root"):
        loaded(*settings, f"dataset.url='{server}/{bad}'")
    assert not [path for path in (tmp_path / "root").rglob("*") if path.is_file()]
    assert_is_the_sample(loaded(*settings, f"dataset.url='{server}/arxiv.zip'"))


def test_simultaneous_runs_download_once_and_check_what_they_get(tmp_path, server, capsys):
    def download(name, sha256):
        return fetch(f"{server}/arxiv.zip", tmp_path / "root", [name], sha256=sha256)[0]

    content = (tmp_path / "arxiv.zip").read_bytes()
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(download, ["a"] * 4, [hashlib.sha256(content).hexdigest()] * 4))
    assert [path.read_bytes() for path in paths] == [content] * 4
    assert capsys.readouterr().out.count("Downloading") == 1
    with pytest.raises(UserError, match="checksum"):
        download("b", "0" * 32)
    assert not (tmp_path / "root" / "b").exists()


@pytest.mark.parametrize("name", ["Cora", "CiteSeer", "PubMed"])
def test_planetoid_is_what_pyg_reads(public_data, name):
    ours = loaded(f"dataset={name.lower()}", "dataset.normalize=false")
    theirs = read_planetoid_data(str(public_data / "planetoid" / name / "raw"), name)
    assert ours.features.to_dense().equal(theirs.x)
    assert ours.graph.indices.long().equal(theirs.edge_index[0])
    assert ours.graph.indptr.diff().equal(theirs.edge_index[1].bincount(minlength=len(theirs.x)))
    for part in ("train", "val", "test"):
        nodes = getattr(ours, part).nodes.long()
        assert nodes.equal(theirs[f"{part}_mask"].nonzero().flatten())
        assert getattr(ours, part).labels.equal(theirs.y[nodes])


def test_a_planetoid_file_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    raw = tmp_path / "planetoid" / "Cora" / "raw"
    raw.mkdir(parents=True)
    for part in ("y", "allx", "ally", "tx", "ty", "graph", "test.index"):
        (raw / f"ind.cora.{part}").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(UserError, match="asks to run"):
        loaded("dataset=cora", f"dataset.root='{tmp_path}'")
    assert not (tmp_path / "ran").exists()
