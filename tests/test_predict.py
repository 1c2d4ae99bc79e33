"""gnnscale predict and inspect, from the command line and from Python."""

import csv
import shutil

import numpy as np
import pytest
import torch
from pyarrow import parquet

import gnnscale

from support import loaded, small_npz

CLASSES = ["=cmd()", "-1", "plain"]


def write_graph(folder, nodes, labelled=True, label=CLASSES.__getitem__):
    """Node i is the same in a graph of any size, and links only to earlier ones of its class."""
    folder.mkdir()
    ids = ["@home", "007", *(f"n{i}" for i in range(2, nodes))]
    draws = np.random.default_rng(0).random((nodes, 5))
    with (folder / "nodes.csv").open("w") as file:
        rows = (
            [ids[i], 100 * (i % 3) + 200 * draws[i, 0], "xyz"[int(3 * draws[i, 1])], label(i % 3)]
            for i in range(nodes)
        )
        csv.writer(file).writerows(
            row[: 3 + labelled] for row in [["id", "size", "noise", "kind"], *rows]
        )
    with (folder / "edges.csv").open("w") as file:
        edges = (
            [ids[i], ids[i % 3 + 3 * int(draw * (i // 3))]]
            for i in range(nodes)
            for draw in draws[i, 2:]
        )
        csv.writer(file).writerows([["source", "target"], *edges])
    return "dataset=files", f"dataset.path={folder}", "dataset.label=kind", "train.epochs=40"


def predicted(cli, *arguments):
    done = cli("predict", "run", *arguments, "-o", "predictions.csv")
    assert done.returncode == 0, done.stderr
    with (cli.folder / "predictions.csv").open() as file:
        return list(csv.DictReader(file))


def test_two_commands_label_new_nodes_from_the_run_alone(cli):
    cli.train(*write_graph(cli.folder / "old", 240))
    write_graph(cli.folder / "new", 300, labelled=False)
    shutil.rmtree(cli.folder / "old")
    rows = predicted(cli, "dataset.path=new")
    assert [row["id"] for row in rows[:3]] == ["'@home", "007", "n2"]
    assert (
        np.mean(
            [
                row["prediction"] == ["'=cmd()", "-1", "plain"][i % 3]
                for i, row in enumerate(rows[240:])
            ]
        )
        > 0.9
    )
    assert sum(float(rows[5][f"probability_{name}"]) for name in CLASSES) == pytest.approx(
        1, abs=1e-5
    )

    some = predicted(cli, "dataset.path=new", "--nodes", "n299,007")
    assert [row["id"] for row in some] == ["n299", "007"]
    assert float(some[0]["probability_plain"]) == pytest.approx(
        float(rows[299]["probability_plain"]), abs=1e-5
    )

    cli("predict", "run", "dataset.path=new", "--embeddings", "-o", "out.parquet")
    table = parquet.read_table(cli.folder / "out.parquet")
    assert (table.shape, table["id"][0].as_py()) == ((300, 129), "@home")

    assert (
        "graph's own files"
        in cli("predict", "run", "dataset.path=new", "-o", "new/nodes.csv").stderr
    )
    (cli.folder / "new" / "nodes.csv").write_text(
        "id,noise\n" + "".join(f"{row['id']},x\n" for row in rows[1:])
    )
    assert "predictions.csv exists" in cli("predict", "run").stderr
    assert "no column 'size'" in cli("predict", "run", "dataset.path=new", "-o", "a.csv").stderr


@pytest.mark.parametrize(
    ("label", "metric", "expected"),
    [
        (["a;b", "b", "c"].__getitem__, "micro_f1", "c"),
        ([1000.5, 2000.5, 3000.5].__getitem__, "r2", pytest.approx(3000, abs=300)),
    ],
)
def test_several_labels_and_numbers_from_python(tmp_path, label, metric, expected):
    result = gnnscale.train(
        *write_graph(tmp_path / "graph", 240, label=label), directory=tmp_path / "run"
    )
    assert (result["metric"], result["test"] > 0.85) == (metric, True)
    assert gnnscale.predict(result["directory"], nodes=["n200"])["prediction"].to_pylist() == [
        expected
    ]
    with pytest.raises(gnnscale.UserError, match="nobody"):
        gnnscale.predict(result["directory"], nodes=["nobody"])


def test_fastrp_carries_over_and_node2vec_says_that_it_does_not(cli):
    settings = write_graph(cli.folder / "old", 240)
    write_graph(cli.folder / "new", 300, labelled=False)
    cli.train(*settings, "dataset.features=fastrp", "dataset.virtual_node=true")
    rows = predicted(cli, "dataset.path=new")
    assert len(rows) == 300
    assert np.mean([row["prediction"] == "plain" for row in rows[242::3]]) > 0.9
    cli.train(*settings, "dataset.features=node2vec", name="walked")
    assert cli("predict", "walked", "-o", "a.csv").returncode == 0
    assert "node2vec" in cli("predict", "walked", "dataset.path=new", "-o", "a.csv").stderr


@pytest.mark.parametrize(
    "settings", [["dataset.typed=true", "model=hgt"], ["sampler=shadow"]], ids=" ".join
)
def test_predictions_give_the_runs_test_score(cli, settings):
    result = cli.train("dataset.nodes=1500", "train.epochs=5", *settings)
    data, said = (
        loaded("dataset.nodes=1500", *settings),
        torch.tensor([int(row["prediction"]) for row in predicted(cli)]),
    )
    assert len(said) == len(data.schema.labelled_nodes)
    assert float((said[data.test.nodes] == data.test.labels).float().mean()) == pytest.approx(
        result["test"]
    )


def test_inspect(cli):
    shown = cli("inspect", *write_graph(cli.folder / "graph", 30)[:3]).stdout
    for fact in (
        "30 nodes",
        "label: kind",
        "numeric features: size",
        "categorical features: noise",
        "9 self-loops dropped",
        "isolated nodes: 0",
        "plain: 10 (33.3%)",
        "homophily: 1.000",
    ):
        assert fact in shown
    assert not (cli.folder / "outputs").exists()


def test_a_matrix_in_other_units_is_refused(cli):
    x = np.random.default_rng(0).normal(size=(8, 40))
    source = "dataset=files", f"dataset.path={small_npz(cli.folder, x=x)}", "dataset.keep=[x]"
    cli.train(*source, "train.epochs=1")
    small_npz(cli.folder, x=100 * x)
    done = cli("predict", "run", "-o", "out.csv")
    assert done.returncode == 1 and "as if in other units" in done.stderr
