"""What a new task, sampler, layer or key can rely on."""

import shutil
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Literal

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gnnscale import ops
from gnnscale.config.build import build
from gnnscale.core.options import Auto, Count, Rate, check
from gnnscale.engine import ranks
from gnnscale.errors import UserError
from gnnscale.transforms.virtual import VirtualEdges

from support import (
    SAMPLERS,
    adjacency_of,
    batches,
    configured,
    dataset_on,
    graph_of,
    graphs,
    learner_for,
    loaded,
    parts_for,
    random_graph,
    train_epochs,
)

DATA = dataset_on(random_graph(90, 0.05, weighted=True))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_task_on_pairs_runs_on_the_one_loop(sampler):
    data = loaded("dataset.nodes=600", "dataset.classes=2", "dataset.train_fraction=0.5")
    settings = "task._target_=own_classes.SameClass", "train.epochs=30", "model.dropout=0"
    loop = parts_for(data, f"sampler={sampler}", *settings).loop
    assert [epoch.epoch for epoch in loop.epochs()] == list(range(1, 31))
    assert loop.test().val > 0.6


def test_a_consumer_can_stop_the_loop():
    loop = parts_for(DATA).loop
    for epoch in loop.epochs():
        if epoch.epoch == 2:
            break
    assert next(loop.epochs()).epoch == 3


def test_a_sampler_is_given_no_label_and_cannot_train_on_other_nodes():
    everyone = [
        "sampler=full",
        "sampler._target_=own_classes.Everyone",
        "model.dropout=0",
    ]
    learner = learner_for(DATA, *everyone)
    given_to_it = [
        getattr(learner.sampler.data, each.name) for each in fields(learner.sampler.data)
    ]
    assert not any(hasattr(value, "labels") for value in given_to_it)
    expected = train_epochs(learner_for(DATA, "sampler=full", "model.dropout=0"), 3)
    assert train_epochs(learner, 3) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_blocks_say_which_edges_they_hold_only_if_asked(sampler, typed):
    data = loaded("dataset.typed=true", "dataset.nodes=120") if typed else DATA
    if typed and sampler == "shadow":
        pytest.skip("it takes no typed graph")
    graph, settings = data.graph, (f"sampler={sampler}", "model=gcn", "model.layers=3")
    destination_of = torch.arange(graph.nodes).repeat_interleave(graph.indptr.diff())
    for batch in batches(learner_for(data, *settings, "model.layer=own_classes.ReadsEdges")):
        for block in batch.blocks:
            sources = block.sources if block.ids is None else block.ids[block.sources]
            assert graph.indices[block.edge_ids].equal(sources)
            destinations = ops.per_edge(block, block.destination_ids).long()
            assert destination_of[block.edge_ids].equal(destinations)
    blocks = next(batches(learner_for(data, *settings))).blocks
    assert all(block.edge_ids is None for block in blocks)


def test_a_key_means_what_its_own_class_says():
    own = (
        "sampler=full",
        "sampler._target_=own_classes.Communities",
    )
    assert parts_for(DATA, *own, "+sampler.partition=louvain").sampler.partition == "louvain"
    for settings, message in [
        (["sampler=cluster", "sampler.partition=louvain"], "one of metis, random"),
        ([*own, "+sampler.partition=a", "+sampler.size=big"], "sampler.size is 'big'"),
        (own, r"needs sampler\.partition"),
        (["model=gcn", "model.layer=gnnscale.nn.GAT", "sampler=control_variate"], "linear"),
        (["model=gcn", "model.layer=gnnscale.nn.GAT", "model.hidden=30"], "multiple"),
        (["model=han", "model.heads=0"], "model.heads is 0"),
        (["model=sign", "model.norm=group"], "model.norm is 'group'"),
        (["sampler=auto", "sampler.candidates.cluster.parts=0"], "sampler.parts is 0"),
    ]:
        with pytest.raises(UserError, match=message):
            build(configured(*settings))
    build(configured("model=gat", "model.layer=gnnscale.nn.GAT", "model.name=gcn"))


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (Count, [1, 7], [0, True, 1.0, "1", None]),
        (Annotated[Rate, Auto(print)], [0, 0.5, "auto"], [1, float("nan"), "Auto"]),
        (list[Count] | None, [None, [], [2]], [2, [0]]),
        (dict[str, bool], [{}, {"a": True}], [[], {"a": 1}]),
        (Literal["a"] | float, ["a", 1, 0.5], ["b", False]),
        (tuple[int, int], [[1, 2], None], []),
    ],
)
def test_annotations_say_what_a_key_may_hold(annotation, good, bad):
    for value in good:
        check("key", value, annotation)
    for value in bad:
        with pytest.raises(UserError, match="but must be"):
            check("key", value, annotation)


def test_a_resume_keeps_what_auto_came_to():
    config = configured("dataset.nodes=300", "model=gat", "sampler=cluster")
    first = build(config)
    assert first.loop.limits.patience == 50
    assert first.settled["model"] == {
        "input_dropout": 0.6,
        "attention_dropout": 0.6,
        "edge_features": False,
    }
    assert first.settled["sampler"] == {"parts": 18, "batch_size": 9, "input_fanout": 20}
    assert build(config, settled={"sampler": {"parts": 6}}).sampler.settings()["parts"] == 6


def test_saint_counts_again_for_a_subclasss_own_option():
    data = loaded("dataset.nodes=200")
    own = "sampler=saint_walk", "sampler._target_=own_classes.FirstNodes"
    for below in (10, 50):
        counts = parts_for(data, *own, f"+sampler.below={below}").sampler.node_counts
        assert int((counts > 1).sum()) == below


def test_a_triangle_keeps_its_weights_under_virtual_edges():
    data = dataset_on(graph_of(torch.full((3, 3), 10)))
    assert VirtualEdges(False, 20)(data).graph.weight.tolist() == [10] * 6


@given(graphs, st.booleans())
def test_virtual_edges_add_two_hops_and_change_no_real_edge(graph, virtual_node):
    real = adjacency_of(graph)
    after = adjacency_of(VirtualEdges(virtual_node, 3)(dataset_on(graph)).graph)
    after = after[: graph.nodes, : graph.nodes]
    assert after[real > 0].equal(real[real > 0])
    added = (after > 0) & (real == 0)
    assert (after[added] == 1).all()
    assert ((real @ real)[added] > 0).all()


def test_predict_keeps_what_was_made_of_a_named_dataset(cli):
    from gnnscale.serving.request import _changed

    tree = configured(
        "dataset.features=node2vec", "dataset.node2vec_p=4", "dataset.half=true"
    ).tree()
    dataset = _changed(tree, ["dataset.path=."])["dataset"]
    assert (dataset["name"], dataset["node2vec_p"], dataset["half"]) == ("files", 4, True)


def test_a_later_ranks_traceback_reaches_the_log(cli):
    shutil.copy(Path(__file__).with_name("own_classes.py"), cli.folder)
    layer = "model=gcn", "model.layer=own_classes.FailsOnSecondRank"
    done = cli(*layer, "dataset=karate", "hardware.processes=2", "hydra.run.dir=run")
    assert "KeyError on rank 1" in done.stderr
    assert 'raise KeyError("only here")' in (cli.folder / "run" / "run.log").read_text()


@pytest.mark.parametrize(
    ("message", "kind"),
    [("Connection closed by peer [127.0.0.1]", ranks.RankLost), ("bad tensor size", RuntimeError)],
)
def test_only_a_lost_rank_is_called_one(monkeypatch, message, kind):
    def fail(_):
        raise RuntimeError(message)

    monkeypatch.setattr(ranks.dist, "all_reduce", fail)
    with pytest.raises(kind):
        replace(ranks.Ranks(), count=2).sum(torch.ones(1))
