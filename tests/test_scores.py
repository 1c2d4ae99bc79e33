"""Metrics, thresholds, calibration and baselines."""

import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model, metrics

from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.runs.folder import RunFolder
from gnnscale.tasks.decision import calibration
from gnnscale.tasks.objectives import Judged, objective_of

from support import run_for, small_npz


def objective(classes, kind="classes", **options):
    scale = [3, 2] if kind == "regression" else None
    return objective_of(Schema(200, 1, list(map(str, range(classes))), kind, scale), **options)


def tied_outputs(seed, classes):
    generator = torch.Generator().manual_seed(seed)
    outputs = torch.randn(200, classes, generator=generator).round()
    return outputs, torch.randint(classes, (200,), generator=generator)


@given(st.integers(0, 999), st.sampled_from([2, 5]))
def test_scores_of_classes_are_scikit_learns(seed, classes):
    outputs, labels = tied_outputs(seed, classes)
    said = outputs.argmax(1)
    ranked = outputs[:, 1] - outputs[:, 0] if classes == 2 else outputs.softmax(1)
    truth = labels if classes == 2 else torch.eye(classes)[labels]
    judged = Judged(outputs, labels, 0)
    assert objective(classes).scores(judged) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, said),
            "macro_f1": metrics.f1_score(labels, said, average="macro"),
            "roc_auc": metrics.roc_auc_score(truth, ranked),
            "average_precision": metrics.average_precision_score(truth, ranked),
        }
    )
    by_class = objective(classes).by_class(judged, None).values()
    expected = metrics.precision_recall_fscore_support(labels, said)
    for key, values in zip(("precision", "recall", "f1", "examples"), expected, strict=True):
        assert [scores[key] for scores in by_class] == pytest.approx(values)


@given(st.integers(0, 999))
def test_scores_of_flags_and_numbers_are_scikit_learns(seed):
    outputs, labels = tied_outputs(seed, 4)
    flags = torch.eye(4, dtype=torch.uint8)[labels] | (outputs.flip(1) > 0)
    assert objective(4, "multilabel").scores(Judged(outputs, flags, 0)) == pytest.approx(
        {
            "micro_f1": metrics.f1_score(flags, outputs > 0, average="micro"),
            "macro_f1": metrics.f1_score(flags, outputs > 0, average="macro"),
            "roc_auc": metrics.roc_auc_score(flags, outputs),
            "average_precision": metrics.average_precision_score(flags, outputs),
        }
    )
    said = 2 * outputs[:, 0] + 3
    judged = Judged(outputs[:, :1], labels.double(), 0)
    assert objective(1, "regression").scores(judged) == pytest.approx(
        {
            "r2": metrics.r2_score(labels, said),
            "mae": metrics.mean_absolute_error(labels, said),
            "rmse": metrics.root_mean_squared_error(labels, said),
        }
    )


@given(st.integers(0, 999), st.sampled_from([0.3, 1, 30]))
def test_calibration_is_a_logistic_regression(seed, scale):
    rng = np.random.default_rng(seed)
    margins = rng.normal(size=4000)
    labels = rng.random(4000) < 1 / (1 + np.exp(3 - margins))
    logits = torch.tensor(np.c_[0 * margins, scale * margins]).float()
    ours = calibration(logits, torch.tensor(labels), True).calibrated(logits).softmax(1)[:, 1]
    fitted = linear_model.LogisticRegression(C=1e6).fit(margins[:, None], labels)
    assert np.abs(ours.numpy() - fitted.predict_proba(margins[:, None])[:, 1]).max() < 0.02


def test_calibration_keeps_a_poor_ranking_and_gives_it_the_base_rate():
    logits = torch.stack([torch.zeros(1000), torch.linspace(3, -3, 1000)], 1)
    decision = calibration(logits, torch.arange(1000) >= 900, True)
    assert decision.scale > 0
    assert decision.calibrated(logits).softmax(1)[:, 1].mean() == pytest.approx(0.1, abs=0.01)


def test_calibration_gives_each_of_several_classes_its_share():
    outputs, labels = tied_outputs(0, 4)
    logits = outputs + 2 * torch.eye(4)[labels] - torch.tensor([0, 0, 0, 5])
    chances = calibration(logits, labels, True).calibrated(logits).softmax(1)
    assert chances.mean(0).numpy() == pytest.approx(labels.bincount().numpy() / 200, abs=0.005)


def graph_with(folder, shares, nodes=3000):
    """The first feature tells the classes apart, poorly."""
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), nodes, p=shares)
    x = rng.normal(size=(nodes, 4)) + 1.5 * np.eye(4)[y % 4]
    edges = rng.integers(nodes, size=(2, 3 * nodes))
    path = small_npz(
        folder, x=x, y=y, edge_index=edges, train_idx=None, val_idx=None, test_idx=None
    )
    return y, ["dataset=files", f"dataset.path={path}"]


@pytest.mark.parametrize(
    ("shares", "metric", "positive"),
    [
        ([0.5, 0.5], "roc_auc", "1"),
        ([0.03, 0.97], "roc_auc", "0"),
        ([0.49, 0.49, 0.02], "macro_f1", None),
        ([0.8, *[0.025] * 8], "macro_f1", None),
        ([0.4, 0.3, 0.3], "accuracy", None),
    ],
)
def test_the_default_metric_suits_the_labels(tmp_path, shares, metric, positive):
    parts = run_for(*graph_with(tmp_path, shares)[1])
    assert parts.task.objective.metric == metric
    assert parts.saved_config.task.options["positive"] == positive


def test_a_rare_class_is_flagged_with_calibrated_probabilities(cli):
    y, source = graph_with(cli.folder, [0.97, 0.03], nodes=6000)
    done = cli(*source, "train.epochs=8", "hydra.run.dir=run")
    result = cli.result("run")
    assert "val roc_auc" in done.stdout and result["test"] == result["test_scores"]["roc_auc"]
    assert cli("predict", "run", "-o", "out.csv").returncode == 0
    with (cli.folder / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    chances = np.array([float(row["probability_1"]) for row in rows])
    said = np.array([row["prediction"] == "1" for row in rows])
    assert chances.mean() == pytest.approx(y.mean(), abs=0.01)
    assert (said == (chances > result["task"]["threshold"])).all()
    test = run_for(*source).data.test.nodes.numpy()
    assert said[test].sum() == result["test_by_class"]["1"]["predicted"] > 10
    assert metrics.roc_auc_score(y[test], chances[test]) == pytest.approx(result["test"], abs=1e-4)
    assert result["baselines"]["majority"] == 0.5 < 0.85 < result["baselines"]["without_graph"]
    is_beaten = result["test"] > result["baselines"]["without_graph"]
    assert ("does not beat the baseline without_graph" in done.stdout) != is_beaten


def test_an_error_is_best_where_it_is_least(cli):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 3))
    y = 100 * x[:, 0] + 50 * rng.normal(size=600)
    path = small_npz(cli.folder, x=x, y=y, train_idx=None, val_idx=None, test_idx=None)
    source = "dataset=files", f"dataset.path={path}", "task.metric=mae", "model=mlp"
    done = cli("-m", *source, "train.epochs=40", "train.lr=0.00001,0.02", "hydra.sweep.dir=sweep")
    slow, fast = cli.results("sweep")
    scores = [line["val"] for line in RunFolder(cli.folder / "sweep/1").read_metrics()]
    assert fast["val"] == min(scores) < slow["val"]
    assert fast["test"] < 0.7 * fast["baselines"]["mean"]
    table = done.stdout[done.stdout.rindex("prepare s") :]
    assert table.index(f"{fast['val']:.4g}") < table.index(f"{slow['val']:.4g}")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("task.metric=mae", "does not suit these labels"),
        ("task.metric=auc", "must be one of accuracy"),
        ("task.positive=7", "is not a class"),
        ("task.threshold=2", "between 0 and 1"),
    ],
)
def test_a_wrong_task_key_is_refused(tmp_path, setting, words):
    with pytest.raises(UserError, match=words):
        run_for("dataset=files", f"dataset.path={small_npz(tmp_path)}", setting).task  # noqa: B018


def test_a_threshold_of_ones_own():
    binary = objective(2, metric="roc_auc", threshold=0.2)
    outputs, labels = tied_outputs(0, 2)
    labels = (outputs[:, 1] + torch.linspace(-2, 1, 200) > 0).long()
    decision = binary.decide(Judged(outputs, labels, 0))
    assert binary.choices(outputs, decision).equal(
        (binary.values(outputs, decision)[:, 1] > 0.2).long()
    )


def test_one_class_alone_moves_no_probability():
    outputs, _ = tied_outputs(0, 2)
    decision = objective(2, metric="macro_f1", threshold="auto").decide(
        Judged(outputs, torch.zeros(200).long(), 0)
    )
    assert decision.leaned(outputs).equal(outputs)
