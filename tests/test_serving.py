"""A trained run at work: from Python, `evaluate` and `explain`."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import hydra
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn import metrics
from torch_geometric.data import Data

import gnnscale
from gnnscale.engine.attribution import Attribution
from gnnscale.serving.asking import Asked

from support import read_table, run_for, saved_run

pytestmark = pytest.mark.filterwarnings("ignore::gnnscale.Note")

QUICK = "model=sage", "model.hidden=16", "model.dropout=0", "train.epochs=40"


def accounts(count=300, seed=0, first=100):
    """The label follows the column `risk`, a little noisily."""
    random = np.random.default_rng(seed)
    nodes = pd.DataFrame(random.normal(size=(count, 4)), columns=["age", "risk", "size", "visits"])
    nodes.insert(0, "id", np.arange(first, first + count))
    nodes["country"] = random.choice(["no", "se", "dk"], count)
    nodes["fraud"] = np.where(nodes.risk + 0.1 * random.normal(size=count) > 0, "yes", "no")
    ends = random.integers(first, first + count, (3 * count, 2))
    return nodes, pd.DataFrame(ends, columns=["source", "target"])


def written(folder, nodes, edges):
    folder.mkdir()
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    return "dataset=files", f"dataset.path={folder}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accounts")
    graph = written(folder / "data", *accounts())
    return saved_run(folder / "run", *graph, "dataset.label=fraud", *QUICK)


def test_a_columns_name_makes_no_warning(tmp_path):
    nodes, edges = accounts()
    nodes = nodes.assign(skipped=np.linspace(0, 1, len(nodes)), blank=None)
    schema = run_for(*written(tmp_path / "a", nodes, edges), "dataset.label=fraud").stored.schema
    assert any("skipped" in note for note in schema.notes)
    assert schema.caveats == ["  left out as empty: blank"]


def test_frames_give_the_result_of_files_and_the_run_keeps_them(tmp_path, cli):
    nodes, edges = accounts()
    keys = "dataset.label=fraud", *QUICK, "task.baselines=false"
    of_files = cli.train(*written(tmp_path / "data", nodes, edges), *keys, name="files")
    frame = nodes.assign(blank=None).set_index("id")
    with pytest.warns(gnnscale.Note, match="left out as empty: blank"):
        result = gnnscale.train(*keys, nodes=frame, edges=pa.table(edges), directory=tmp_path / "a")
    assert result["test_scores"] == pytest.approx(of_files["test_scores"])
    shutil.move(tmp_path / "a", tmp_path / "moved")
    table = gnnscale.predict(tmp_path / "moved")
    joined = nodes.merge(table.to_pandas(), on="id")
    assert len(joined) == 300 and (joined.label == joined.fraud).all()
    test = joined[joined.split == "test"]
    assert metrics.roc_auc_score(test.fraud, test.probability_yes) == pytest.approx(result["test"])
    loaded = gnnscale.load(tmp_path / "moved").predict([107, 100])
    assert loaded["id"].to_pylist() == [107, 100]
    np.testing.assert_allclose(loaded["probability_yes"], joined.probability_yes[[7, 0]], atol=1e-6)


def test_a_pyg_graph_trains_from_memory(tmp_path, capsys):
    nodes, edges = accounts(first=0)
    x = torch.tensor(nodes[["age", "risk"]].to_numpy()).float()
    data = Data(x, torch.tensor(edges.to_numpy().T), y=torch.tensor(nodes.fraud == "yes").long())
    result = gnnscale.train(*QUICK, data=data, directory=tmp_path / "run", progress=True)
    assert result["test"] > 0.9 and "epoch 2" in capsys.readouterr().out
    assert gnnscale.load(result["directory"]).predict(3).to_pylist()[0]["label"] == int(data.y[3])


def test_a_loaded_model_leaves_torch_alone_and_serves_threads(run):
    torch.manual_seed(5)
    state = torch.get_rng_state()
    threads = torch.get_num_threads()
    torch.set_default_dtype(torch.float64)
    try:
        model = gnnscale.load(run)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.get_rng_state().equal(state) and torch.get_num_threads() == threads
    assert torch.is_grad_enabled()
    every = model.predict(embeddings=True)["embedding_0"].to_numpy()
    with ThreadPoolExecutor(4) as pool:
        tables = pool.map(lambda n: model.predict([100 + n], embeddings=True), range(40))
        np.testing.assert_allclose(
            [t["embedding_0"][0].as_py() for t in tables], every[:40], atol=1e-5
        )


def test_evaluate_scores_only_what_the_run_did_not_learn_from(run, tmp_path, cli):
    old, new = accounts(), accounts(100, seed=1, first=1000)
    nodes, edges = (pd.concat(pair) for pair in zip(old, new, strict=True))
    nodes["fraud"] = nodes.fraud.str.upper()
    model = gnnscale.load(run).with_graph(nodes=nodes, edges=edges)
    frame = model.predict().to_pandas()
    assert frame.split.value_counts().to_dict() == {"train": 181, "val": 60, "test": 59}
    unseen = frame[~frame.split.isin(["train", "val"])]
    path = written(tmp_path / "newer", nodes, edges)[1]
    assert "241 examples" in cli("evaluate", run, path, "-o", "scores.json").stdout
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["examples"] == 159 and model.evaluate(all=True)["examples"] == 400
    assert scores["test"] == pytest.approx(
        metrics.roc_auc_score(unseen.label, unseen.probability_yes)
    )
    assert scores["test_scores"]["accuracy"] == pytest.approx(
        (unseen.label == unseen.prediction).mean()
    )
    with pytest.raises(gnnscale.UserError, match="nothing to score"):
        model.with_graph(nodes=nodes.drop(columns="fraud"), edges=edges).evaluate()


def test_a_planted_column_is_explained_first(run, tmp_path, cli):
    model = gnnscale.load(run)
    nodes = accounts()[0]
    clear = nodes.id[nodes.risk.abs() > 0.5][:30]
    frame = model.explain(clear).to_pandas()
    assert (frame.groupby("id").name.first() == "risk").mean() >= 0.9
    assert cli("explain", run, "-o", "why.csv").returncode == 0
    rows = read_table(tmp_path / "why.csv")
    assert list(rows[0])[:4] == ["id", "kind", "name", "score"] and rows[0]["name"] == "risk"
    assert {row["name"] for row in rows} == {"age", "risk", "size", "visits", "country"}


def test_a_planted_neighbour_is_explained_first(tmp_path):
    """Each account has five contacts of its own, and one of them holds its label."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=200)
    telling = random.integers(5, size=200)
    contacts = [
        (f"k{n}_{k}", (2 * labels[n] - 1) * (k == telling[n]), random.normal(), None)
        for n in range(200)
        for k in range(5)
    ]
    own = [(f"a{n}", 0, random.normal(), "ab"[labels[n]]) for n in range(200)]
    nodes = pd.DataFrame([*own, *contacts], columns=["id", "mark", "noise", "label"])
    edges = pd.DataFrame(
        [(f"a{n}", f"k{n}_{k}") for n in range(200) for k in range(5)], columns=["source", "target"]
    )
    run = saved_run(tmp_path / "run", *written(tmp_path / "data", nodes, edges), *QUICK)
    frame = gnnscale.load(run).explain([f"a{n}" for n in range(30)]).to_pandas()
    firsts = frame[frame.kind == "neighbor"].groupby("id", sort=False).name.first()
    assert np.mean([name == f"k{n}_{telling[n]}" for n, name in enumerate(firsts)]) >= 0.9


@pytest.mark.parametrize(
    "keys", [("model=gcn",), ("model=gat",), ("model=sage", "model.norm=layer")]
)
def test_the_shares_add_up_to_the_change_in_the_output(tmp_path, keys):
    graph = written(tmp_path / "data", *accounts())
    run = saved_run(tmp_path / "run", *graph, "dataset.label=fraud", *keys, "train.epochs=5")
    trained = gnnscale.load(run)._trained
    inference = trained.parts.inference
    example = Asked.of_rows(trained, np.array([7])).examples
    attribution = Attribution(inference, trained.task)
    shares = attribution(example, lambda outputs: torch.tensor([0.0, 1.0]))
    after = next(inference(trained.task, example))[0, 1]
    inference.data.features.copy_(attribution.usual)  # a private mapping
    before = next(inference(trained.task, example))[0, 1]
    assert float(shares.features.sum()) == pytest.approx(float(after - before), rel=0.1, abs=0.02)


def test_links_are_listed_scored_and_explained(tmp_path):
    random = np.random.default_rng(0)
    users = random.integers(80, size=1500)
    items = 1000 + users % 4 * 40 + random.integers(40, size=1500)
    edges = pd.DataFrame({"user": users, "item": items}).drop_duplicates()
    result = gnnscale.train("task=link", edges=edges[50:], directory=tmp_path / "run")
    model = gnnscale.load(result["directory"])
    top = model.predict([3], top=5)
    every = gnnscale.predict(result["directory"], top=5).to_pandas()
    assert top["target"].to_pylist() == every.target[every.source == 3].tolist()
    assert all((item - 1000) // 40 == 3 for item in top["target"].to_pylist())
    scores = model.evaluate(pairs=edges[:50])
    assert scores["examples"] == 50 and scores["test"] > 2 * scores["baselines"]["popularity"]
    why = model.explain(pairs=[(3, top["target"][0].as_py())]).to_pandas()
    assert (why.kind == "neighbor").sum() == 10


def test_a_row_of_edges_is_predicted_without_its_own_edge(tmp_path):
    """The label tells whether the target has any other edge."""
    random = np.random.default_rng(0)
    is_lone = random.random(1500) < 0.4
    targets = np.where(is_lone, 2000 + np.arange(1500), 1000 + random.integers(40, size=1500))
    edges = pd.DataFrame({"source": random.integers(300, size=1500), "target": targets})
    edges.assign(label=is_lone.astype(int)).to_csv(tmp_path / "edges.csv", index=False)
    keys = "task=edge", "dataset=files", f"dataset.path={tmp_path / 'edges.csv'}", "model=sage"
    run = saved_run(tmp_path / "run", *keys, "model.hidden=8", "train.epochs=30")
    assert gnnscale.load(run).evaluate()["test_scores"]["accuracy"] > 0.97


def test_load_works_inside_a_hydra_program_and_newer_graphs_add_up(run):
    nodes, edges = accounts(50, first=1000)
    with hydra.initialize(version_base="1.3"):
        model = gnnscale.load(run, nodes=nodes, edges=edges)
    assert model.with_graph(edges=edges[:100]).predict()["id"].to_pylist() == nodes.id.tolist()


def test_an_edge_s_row_is_known_among_newer_rows_of_its_pair(tmp_path):
    random = np.random.default_rng(0)

    def payments():
        table = pd.DataFrame(random.integers(8, size=(300, 2)), columns=["source", "target"])
        return table.assign(amount=random.random(300), label=random.integers(2, size=300))

    old, new = payments(), payments()
    old.to_csv(tmp_path / "edges.csv", index=False)
    keys = "task=edge", "dataset=files", f"dataset.edges={tmp_path / 'edges.csv'}", "model=sage"
    model = gnnscale.load(saved_run(tmp_path / "run", *keys, "train.epochs=1"))
    parts = model.with_graph(edges=pd.concat([new, old[::-1]])).predict()["split"].to_pylist()
    assert parts == [None] * 300 + model.predict()["split"].to_pylist()[::-1]
    with pytest.raises(gnnscale.UserError, match="other units"):
        model.predict(pairs=new.assign(amount=100 * new.amount))
