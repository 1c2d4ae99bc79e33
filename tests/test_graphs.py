"""task=graph: pooling, batches, readers and commands."""

import csv
import gzip
import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric import nn as pyg
from torch_geometric.data import Batch, Data

from gnnscale import ops
from gnnscale.core.dataset import Examples
from gnnscale.errors import UserError
from gnnscale.nn.pooling import pool
from gnnscale.store.ids import read_set_ids

from support import (
    SAMPLERS,
    adjacency_of,
    assert_close,
    assert_same_function,
    read_table,
    run_for,
    train_epochs,
    write_table,
)

SMALL = "task=graph", "dataset=files", "model.hidden=16", "model.dropout=0"


def molecules(count=40, seed=0):
    """The first has one node, and the second no edges. The label tells of an atom of kind 5."""
    random = np.random.default_rng(seed)
    made = []
    for number in range(count):
        size = 1 if number == 0 else int(random.integers(3, 9))
        ends = np.argwhere(np.triu(random.random((size, size)) < 0.4 * (number > 1), 1)).T
        kinds = random.integers(2, 5, (size, 1))
        kinds[0] = 5 if number % 2 else 2
        bonds = random.integers(1, 4, (ends.shape[1], 1))
        arrays = kinds, np.hstack([ends, ends[::-1]]), np.vstack([bonds, bonds]), [number % 2]
        made.append(Data(*map(torch.tensor, arrays)))
    return made


def saved(folder, graphs, name="graphs.pt"):
    torch.save(graphs, folder / name)
    return f"dataset.path={folder / name}"


def outputs(parts, sets=None):
    return torch.cat(list(parts.inference(parts.task, sets or parts.data.listed)))


@given(st.lists(st.integers(1, 70), min_size=1, max_size=6), st.integers(1, 70))
def test_pooling_is_pygs(sizes, width):
    owners = torch.repeat_interleave(torch.tensor(sizes))
    h = torch.randn(len(owners), width, requires_grad=True)
    indptr = torch.tensor([0, *sizes]).cumsum(0)
    ours = pool(h, indptr, torch.arange(len(h)).int(), ["sum", "mean", "max"])
    kinds = pyg.global_add_pool, pyg.global_mean_pool, pyg.global_max_pool
    assert_same_function(ours, torch.cat([kind(h, owners) for kind in kinds], 1), [h])


@given(st.lists(st.lists(st.integers(0, 9), min_size=1), min_size=1), st.data())
def test_sets_are_taken_as_lists_are(lists, data):
    indptr = torch.tensor([0, *map(len, lists)]).cumsum(0)
    sets = Examples(torch.tensor([node for each in lists for node in each]), indptr=indptr)

    def listed(examples):
        return [each.tolist() for each in examples.nodes.split(examples.indptr.diff().tolist())]

    places = data.draw(st.lists(st.integers(0, len(lists) - 1)))
    assert listed(sets[torch.tensor(places).long()]) == [lists[place] for place in places]
    assert listed(sets[1:3]) == lists[1:3]
    assert listed(Examples.joined(list(sets.runs(4)))) == lists


@pytest.mark.parametrize(
    "keys", ["model=gin model.walks=5", "model=gat dataset.virtual_node=true", "model=sage"]
)
def test_an_output_depends_on_neither_batch_mates_nor_node_order(tmp_path, keys):
    graphs = molecules()
    keys = *SMALL, *keys.split(), "task.pooling=[sum,mean,max]", "sampler.batch_size=8"
    parts = run_for(*keys, saved(tmp_path, graphs))
    train_epochs(parts.learner, 1)
    together = outputs(parts)
    alone = [outputs(parts, parts.data.listed[n : n + 1]) for n in range(len(graphs))]
    assert_close(torch.cat(alone), together)
    shuffled = [graph.subgraph(torch.randperm(graph.num_nodes)) for graph in graphs]
    other = run_for(*keys, saved(tmp_path, shuffled, "shuffled.pt"))
    other.network.load_state_dict(parts.network.state_dict())
    assert_close(outputs(other), together)

    batch, targets = parts.learner.draw(torch.arange(8).int(), ops.Key.of(0))
    h = parts.network.eval()(batch, parts.learner.data.features)
    in_a_step = parts.network.head(h, targets.nodes, targets.indptr)
    assert_close(in_a_step, outputs(parts, parts.data.train[:8]))


def test_return_chances_are_the_diagonal_of_the_walks_powers(tmp_path):
    ring = Data(edge_index=torch.stack([torch.arange(70), torch.arange(70).roll(1)]), num_nodes=70)
    graphs = [Data(edge_index=g.edge_index, num_nodes=g.num_nodes) for g in (*molecules(), ring)]
    for number, graph in enumerate(graphs):
        graph.y = torch.tensor([number % 2])
    parts = run_for(*SMALL, "model=gin", "model.walks=4", saved(tmp_path, graphs))
    adjacency = adjacency_of(parts.data.graph)
    walk = adjacency / adjacency.sum(1, keepdim=True).clamp(min=1)
    expected = torch.stack([walk.matrix_power(steps).diagonal() for steps in range(2, 6)], 1)
    assert parts.data.schema.structural == "degree"
    assert_close(parts.learner.data.features[:, -4:].square(), expected)


def write_tu(folder, graphs):
    whole = Batch.from_data_list(graphs)
    arrays = {"A": whole.edge_index.T + 1, "graph_indicator": whole.batch + 1}
    arrays |= {"graph_labels": whole.y, "node_labels": whole.x, "edge_labels": whole.edge_attr}
    for name, array in arrays.items():
        np.savetxt(folder / f"M_{name}.txt", array, "%d", ", ")


def write_ogb(folder, graphs):
    arrays = {
        "edge": torch.cat([graph.edge_index.T for graph in graphs]),
        "node-feat": torch.cat([graph.x for graph in graphs]),
        "edge-feat": torch.cat([graph.edge_attr for graph in graphs]),
        "graph-label": torch.cat([graph.y for graph in graphs]),
        "num-node-list": [graph.num_nodes for graph in graphs],
        "num-edge-list": [graph.num_edges for graph in graphs],
    }
    (folder / "raw").mkdir()
    for name, array in arrays.items():
        with gzip.open(folder / f"raw/{name}.csv.gz", "wt") as file:
            np.savetxt(file, array, "%d", ",")


def write_npz(folder, graphs):
    whole = Batch.from_data_list(graphs)
    names = "x", "edge_index", "edge_attr", "y", "batch"
    np.savez(folder / "graphs.npz", **{name: whole[name].numpy() for name in names})


def write_tables(folder, graphs, form):
    def name(graph, node):
        return node if form == "restarting" else f"m{graph}n{node}"

    nodes, edges = [], []
    for number, graph in enumerate(graphs):
        for node, kind in enumerate(graph.x[:, 0].tolist()):
            nodes.append([name(number, node), f"k{kind}", f"m{number}", int(graph.y)])
        for (u, v), bond in zip(graph.edge_index.T.tolist(), graph.edge_attr, strict=True):
            edges.append([name(number, u), name(number, v), f"b{int(bond)}", f"m{number}"])
    width = {"members": 2, "labelled nodes": 4}.get(form, 3)
    header = ["id", "kind", "Graph ID", "label"][:width]
    write_table(folder / "nodes.csv", header, [row[:width] for row in nodes])
    width = 4 if form == "restarting" else 3
    header = ["source", "target", "bond", "graph_id"][:width]
    write_table(folder / "edges.csv", header, [row[:width] for row in edges])
    if form == "members":
        write_table(folder / "members.csv", ["example", "node"], [row[2::-2] for row in nodes])
    if form != "labelled nodes":
        rows = [[f"m{number}", int(graph.y)] for number, graph in enumerate(graphs)]
        write_table(folder / "graphs.csv", ["id", "label"], rows)


@pytest.mark.parametrize(
    "form", [write_tu, write_ogb, write_npz, "plain", "restarting", "members", "labelled nodes"]
)
def test_every_form_gives_the_same_graphs(tmp_path, form):
    graphs = molecules()
    write_tables(tmp_path, graphs, form) if isinstance(form, str) else form(tmp_path, graphs)
    data = run_for(*SMALL, f"dataset.path={tmp_path}").stored
    whole = Batch.from_data_list(graphs)
    assert data.schema.is_collection and data.listed.indptr.equal(whole.ptr)
    assert data.listed.nodes.tolist() == list(range(whole.num_nodes))
    kinds = data.features.to_dense().argmax(1)
    assert len(torch.stack([kinds, whole.x[:, 0]], 1).unique(dim=0)) == len(kinds.unique()) == 4
    sources, destinations = whole.edge_index.int()
    places = ops.find_edges(data.graph, destinations, sources)
    assert data.graph.edges == whole.num_edges and places.min() >= 0
    bonds = data.edge_features.table[data.edge_features.rows[places]].argmax(1)
    assert len(torch.stack([bonds, whole.edge_attr[:, 0]], 1).unique(dim=0)) == 3
    for split in data.train, data.val, data.test:
        assert whole.y[whole.batch[split.nodes[split.indptr[:-1]]]].equal(split.labels.long())


def test_several_labels_may_have_gaps_and_several_numbers_too(tmp_path):
    graphs = molecules()
    for values, kind in ([0, torch.nan, 1], "multilabel"), ([0.5, torch.nan, 2], "regression"):
        for number, graph in enumerate(graphs):
            graph.y = torch.tensor([values]).roll(number)
        parts = run_for(*SMALL, "model=gin", saved(tmp_path, graphs, f"{kind}.pt"))
        assert (parts.data.schema.label_kind, len(parts.data.schema.classes)) == (kind, 3)
        assert np.isfinite(next(parts.loop.epochs()).val)


@settings(max_examples=4)
@given(st.integers(2, 5), st.integers(0, 9))
def test_folds_test_every_graph_once_and_are_stratified(tmp_path_factory, folds, seed):
    source = saved(tmp_path_factory.mktemp("folds"), molecules(60))
    tested = []
    for fold in range(folds):
        keys = f"dataset.folds={folds}", f"dataset.split={fold}", f"dataset.split_seed={seed}"
        data = run_for(*SMALL, source, *keys).stored
        assert len(data.train) + len(data.val) + len(data.test) == 60
        assert abs(2 * int(data.test.labels.sum()) - len(data.test)) <= 1
        tested += data.test.nodes.tolist()
    assert sorted(tested) == list(range(data.graph.nodes))


def append(path, row):
    with path.open("a") as file:
        csv.writer(file).writerow(row)


@pytest.mark.parametrize(
    ("form", "name", "row", "message"),
    [
        ("plain", "edges", ["m2n0", "m3n1", "b1"], "m2n0 of graph m2 and node m3n1 of graph m3"),
        ("plain", "edges", ["m2n0", "new", "b1"], "node new .of no graph"),
        ("restarting", "edges", [0, 77, "b1", "m2"], "node m2::77 .of no graph"),
        ("plain", "graphs", ["m99", 1], "'m99' in data row 41, but .* has no graph of that id"),
        ("plain", "graphs", ["m3", 1], "as does row 4"),
        ("plain", "nodes", ["x", "k2", ""], "every node needs a graph"),
        ("members", "members", ["m3", "nobody"], "'nobody' .* is no node's id"),
        ("labelled nodes", "nodes", ["x", "k2", "m3", 0], "unlike another node of graph m3"),
    ],
)
def test_bad_tables_are_named(tmp_path, form, name, row, message):
    write_tables(tmp_path, molecules(), form)
    append(tmp_path / f"{name}.csv", row)
    with pytest.raises(UserError, match=message):
        _ = run_for(*SMALL, f"dataset.path={tmp_path}").stored


@pytest.mark.parametrize("write", [write_tu, write_ogb])
def test_a_collection_asks_for_its_task(tmp_path, write):
    write(tmp_path, molecules())
    with pytest.raises(UserError, match=r"holds 40 graphs.*task=graph"):
        _ = run_for("dataset=files", f"dataset.path={tmp_path}").stored


def write_subgraphs(folder, count=150, nodes=300):
    """They overlap, and those of class 1 are walks, so that their members are joined."""
    random = np.random.default_rng(0)
    adjacency = np.triu(random.random((nodes, nodes)) < 0.03, 1)
    write_table(folder / "edges.csv", ["source", "target"], np.argwhere(adjacency))
    adjacency |= adjacency.T
    rows = []
    for number in range(count):
        members = random.choice(np.flatnonzero(adjacency.any(1)), 6, replace=False)
        for step in range(1, 6 if number % 2 else 0):
            near = np.setdiff1d(np.flatnonzero(adjacency[members[:step]].any(0)), members[:step])
            members[step] = random.choice(near)
        rows += [[f"s{number}", node] for node in members]
    write_table(folder / "members.csv", ["example", "node"], rows)
    write_table(folder / "examples.csv", ["id", "label"], [[f"s{n}", n % 2] for n in range(count)])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_learns_a_subgraphs_inner_edges(tmp_path_factory, sampler):
    folder = tmp_path_factory.getbasetemp() / "subgraphs"
    if not folder.exists():
        folder.mkdir()
        write_subgraphs(folder)
    keys = "model=sage", f"sampler={sampler}", "train.epochs=12", "task.metric=accuracy"
    parts = run_for(*SMALL, f"dataset.path={folder}", *keys)
    assert not parts.data.schema.is_collection
    assert max(epoch.val for epoch in parts.loop.epochs()) >= 0.9
    assert_close(outputs(parts, parts.data.listed[3:4]), outputs(parts)[3:4])


def test_the_commands(cli, tmp_path):
    for name, seed in ("old", 0), ("new", 1):
        (tmp_path / name).mkdir()
        write_tables(tmp_path / name, molecules(160 - 150 * seed, seed), "plain")
    (tmp_path / "new/graphs.csv").unlink()
    source = "task=graph", "dataset=files", "dataset.path=old"
    assert "160 graphs, of 1 to 8 nodes" in cli("inspect", *source).stdout
    result = cli.train(*source, "train.epochs=15")
    assert result["model"]["name"] == "gin" and result["model"]["edge_features"]
    assert set(result["baselines"]) == {"majority", "without_graph"}
    assert cli("resume", "run", "train.epochs=30").returncode == 0
    assert cli.result("run")["test"] > 0.8

    assert cli("predict", "run", "dataset.path=new", "-o", "new.csv").returncode == 0
    rows = read_table(tmp_path / "new.csv")
    assert [row["id"] for row in rows] == [f"m{number}" for number in range(10)]
    assert np.mean([row["prediction"] == str(n % 2) for n, row in enumerate(rows[2:])]) > 0.8
    cli("predict", "run", "--nodes", "m7,m2", "--embeddings", "-o", "two.csv")
    assert [row["id"] for row in read_table(tmp_path / "two.csv")] == ["m7", "m2"]


def test_a_report_takes_the_mean_over_folds(cli, tmp_path):
    write_tu(tmp_path, molecules())
    order = np.arange(40).reshape(4, 10).tolist()
    folds = [
        {"test": order[n], "model_selection": [{"train": order[2], "validation": order[3]}]}
        for n in range(2)
    ]
    (tmp_path / "M_splits.json").write_text(json.dumps(folds))
    keys = "dataset.path=.", "model=gin", "train.epochs=2", "task.baselines=false"
    results = cli.sweep(*SMALL, *keys, "dataset.split=0,1")
    assert "over folds" in cli("report", "sweep", "-o", "out/table.csv").stdout
    (row,) = read_table(tmp_path / "out/table.csv")
    assert float(row["test"]) == pytest.approx(np.mean([each["test"] for each in results]), 1e-4)
    data = run_for(*SMALL, f"dataset.path={tmp_path}", "dataset.split=1").stored
    assert data.test.nodes.equal(data.listed[10:20].nodes)
    assert read_set_ids(data)[0].as_py() == "1"


@pytest.mark.parametrize(
    ("name", "graphs", "nodes", "edges"),
    [("tu/MUTAG", 188, 3371, 7442), ("ogbg_molfreesolv", 642, 5600, 2 * 5385)],
)
def test_public_collections(public_data, name, graphs, nodes, edges):
    data = run_for(*SMALL, f"dataset.path={public_data / name}").stored
    assert (data.schema.sets, data.graph.nodes, data.graph.edges) == (graphs, nodes, edges)
