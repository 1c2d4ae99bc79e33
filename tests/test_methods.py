"""What must hold for every sampler and model."""

from dataclasses import replace

import pytest
import torch

from gnnscale import ops
from gnnscale.core.dataset import Examples
from gnnscale.engine.placement import Placement
from gnnscale.errors import UserError
from gnnscale.ops import ordering
from gnnscale.ops.startup import set_threads

from support import (
    SAMPLERS,
    adjacency_of,
    assert_close,
    assert_same_function,
    batches,
    dataset_on,
    full_batch,
    graph_of,
    infer,
    learner_for,
    random_graph,
    some_nodes,
    train_epochs,
    training_loss,
    whole,
)

AGGREGATORS = [f"model.aggregator={name}" for name in ("mean", "sum", "max", "pool", "lstm")]
MODELS = [*AGGREGATORS, *(f"model={name}" for name in ("gcn", "gat", "pyg", "mlp", "sgc", "sign"))]
NOT_LINEAR = [*AGGREGATORS[2:], "model=gat", "model=pyg"]
DATA = dataset_on(random_graph(90, 0.04))

TAKING_EVERYTHING = [
    ["sampler=full"],
    ["sampler=neighbor", "sampler.fanouts=-1"],
    ["sampler=neighbor", "sampler.fanouts=1000"],
    ["sampler=labor", "sampler.fanouts=1000"],
    ["sampler=fastgcn", "sampler.layer_size=1000"],
    ["sampler=hgt_budget", "sampler.layer_size=1000"],
    ["sampler=ladies", "sampler.layer_size=1000"],
    ["sampler=cluster", "sampler.parts=4", "sampler.batch_size=4"],
    ["sampler=gas", "sampler.parts=4", "sampler.batch_size=4"],
    ["sampler=control_variate", "sampler.fanouts=-1"],
    ["sampler=shadow", "sampler.fanouts=[-1,-1,-1,-1]"],
    *(
        [f"sampler=saint_{kind}", "sampler.batch_size=50000", "sampler.coverage=2"]
        for kind in ("node", "edge", "walk")
    ),
]


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns_with_every_sampler_or_is_refused(model, sampler):
    if sampler == "control_variate" and model in NOT_LINEAR:
        with pytest.raises(UserError, match="model=gcn"):
            learner_for(DATA, model, f"sampler={sampler}")
        return
    learner = learner_for(DATA, model, f"sampler={sampler}", "model.dropout=0")
    before = training_loss(learner)
    train_epochs(learner, 8)
    assert training_loss(learner) < before


@pytest.mark.parametrize("sampler", TAKING_EVERYTHING, ids=" ".join)
@pytest.mark.parametrize("model", ["model=sage", "model=gcn", "model=gat"])
@pytest.mark.parametrize(
    "kind", [{}, {"directed": True, "weighted": True}], ids=["plain", "weighted"]
)
def test_taking_everything_is_full_batch(model, sampler, kind):
    if model == "model=gat" and "sampler=control_variate" in sampler:
        model = "model.aggregator=sum"
    data, key = dataset_on(random_graph(90, 0.03, **kind)), ops.Key.of(3)
    data = replace(data, train=data.train[:5])
    learner = learner_for(data, model, *sampler, "model.layers=3", "model.input_dropout=0.2")
    learner.start_epoch()
    (batch,) = batches(learner)
    assert sorted(batch.seeds.tolist()) == data.train.nodes.tolist()
    assert batch.loss_weight is None or batch.loss_weight.tolist() == pytest.approx([1 / 5] * 5)
    ours = learner.network(batch, data.features, key, learner.history)
    assert_same_function(
        ours,
        full_batch(learner.network, data, key)[batch.seeds],
        list(learner.network.parameters()),
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_validation_and_test_labels_do_not_reach_the_weights(sampler):
    val, test = (replace(part, labels=(part.labels + 1) % 3) for part in (DATA.val, DATA.test))
    learners = [
        learner_for(data, f"sampler={sampler}")
        for data in (DATA, replace(DATA, val=val, test=test))
    ]
    for learner in learners:
        train_epochs(learner, 3)
    for one, other in zip(*(learner.network.parameters() for learner in learners), strict=True):
        assert one.equal(other)


@pytest.mark.parametrize(
    "sampler",
    [
        ["sampler=neighbor", "sampler.fanouts=2"],
        ["sampler=labor", "sampler.fanouts=2"],
        ["sampler=fastgcn", "sampler.layer_size=12"],
        *(
            [f"sampler=saint_{kind}", "sampler.batch_size=16", "sampler.coverage=2000"]
            for kind in ("node", "edge", "walk")
        ),
    ],
    ids=" ".join,
)
def test_the_mean_aggregate_over_many_draws_is_exact(sampler):
    data = dataset_on(random_graph(24, 0.25), width=2)
    data = replace(data, features=data.features + 2)
    learner = learner_for(data, *sampler, "model.layers=1")
    sums, draws, loss_weights = torch.zeros(24, 2), torch.zeros(24, 1), torch.zeros(24)
    for draw in range(3000):
        batch, _ = learner.draw(learner.sampler.items, ops.Key.of(99, draw))
        (block,) = batch.blocks
        sums[batch.seeds] += ops.aggregate(
            block, data.features if block.ids is None else data.features[block.ids], "gcn"
        )
        draws[batch.seeds] += 1
        loss_weights[batch.seeds] += 1 / 8 if batch.loss_weight is None else batch.loss_weight
    exact = ops.aggregate(whole(data.graph), data.features, "gcn")
    torch.testing.assert_close(
        (sums / draws)[data.train.nodes], exact[data.train.nodes], rtol=0.08, atol=0
    )
    assert (loss_weights[data.train.nodes] / 3000).tolist() == pytest.approx([1 / 8] * 8, rel=0.15)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("chunk_floats", [1, 300, 10**9])
def test_layerwise_inference_is_the_full_batch_pass(model, chunk_floats):
    learner = learner_for(DATA, model, "model.layers=3", "model.norm=batch", "model.residual=true")
    train_epochs(learner, 1)
    network, data = learner.network.eval(), learner.data
    expected = full_batch(network, data)
    for nodes in (some_nodes(data.graph, count) for count in (1, 4, 80, 90)):
        assert_close(infer(learner, nodes, chunk_floats=chunk_floats), expected[nodes])


@pytest.mark.parametrize("model", ["model=sage", "model=gcn", "model=gat", "model.aggregator=pool"])
@pytest.mark.parametrize("room", [0, 10**9])
def test_chunks_multiply_a_wide_table_once_if_there_is_room(model, room, monkeypatch):
    data = dataset_on(random_graph(90, 0.3), width=200)
    learner = learner_for(data, model, "model.layers=1")
    expected, multiplied, linear = full_batch(learner.network.eval(), data), [], ops.linear_into

    def counted(out, table, *rest):
        multiplied.append(len(table))
        return linear(out, table, *rest)

    monkeypatch.setattr(Placement, "spare_floats", lambda _: room)
    monkeypatch.setattr(ordering, "linear_into", counted)
    assert_close(infer(learner, torch.arange(90).int(), chunk_floats=5000), expected)
    assert (sum(multiplied) == 90) == (room > 0)


@pytest.mark.parametrize("changed", range(4))
def test_chunks_stop_sharing_when_a_layer_asks_for_another_product(changed):
    chunks = ops.Chunks(9, 99, 999, 4, Placement().table)
    table, weight, bias, _ = operands = [
        torch.randn(9, 4),
        torch.randn(1, 4, 2),
        torch.randn(2),
        False,
    ]
    assert_close(chunks.product(*operands), table @ weight[0] + bias)
    assert chunks.product(table, weight.clone(), bias, False) is not None
    operands[changed] = operands[changed] + 1
    assert chunks.product(*operands) is None
    assert chunks.room == 0


def star(nodes):
    adjacency = torch.zeros(nodes, nodes)
    adjacency[0], adjacency[:, 0] = 1, 1
    return adjacency


AWKWARD = {
    "no edges": torch.zeros(40, 40),
    "a hub": star(300),
    "trailing isolated nodes": torch.block_diag(star(5), torch.zeros(35, 35)),
    "one way": star(40).triu(),
    "three nodes": star(3),
}


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("shape", AWKWARD)
def test_awkward_graphs(shape, sampler):
    data = dataset_on(graph_of(AWKWARD[shape]))
    models = ["model=gcn", "model.norm=batch"] + [
        "model=gat",
        "model.aggregator=lstm",
        "model.aggregator=pool",
    ] * (sampler != "control_variate")
    for model in models:  # with one training node, most subgraphs have none
        for train in (data.train, data.train[-1:]):
            losses = train_epochs(
                learner_for(replace(data, train=train), f"sampler={sampler}", model),
                2,
            )
            assert losses or len(train) == 1
            assert torch.tensor(losses).isfinite().all()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_batches_are_the_same_for_any_thread_count(sampler):
    data, drawn = dataset_on(random_graph(900, 0.03)), []
    for threads in (1, 64):
        set_threads(threads)
        found = batches(learner_for(data, f"sampler={sampler}"))
        drawn.append(
            [
                part.tolist()
                for batch in found
                for block in batch.blocks
                for part in (block.indptr, block.sources, block.own)
            ]
        )
    assert drawn[0] == drawn[1]


@pytest.mark.parametrize("partition", ["metis", "random"])
def test_cluster_visits_each_node_once_an_epoch(partition):
    settings = [
        "sampler=cluster",
        "sampler.parts=8",
        "sampler.batch_size=2",
        f"sampler.partition={partition}",
    ]
    sampler = learner_for(DATA, *settings).sampler
    visits = [sampler.choose(items, None) for items in sampler.epoch(ops.Key.of(0))]
    assert len(visits) == 4
    assert sorted(torch.cat(visits).tolist()) == list(range(90))


def test_cluster_normalises_by_the_subgraph():
    learner = learner_for(
        DATA,
        "model=gcn",
        "sampler=cluster",
        "sampler.parts=4",
        "sampler.batch_size=2",
        "sampler.input_fanout=null",
    )
    items = learner.sampler.items[:2]
    nodes, batch = learner.sampler.choose(items, None), learner.sampler.batch(items, None)
    inside = torch.isin(torch.arange(90), nodes)
    cut = replace(DATA, graph=graph_of(adjacency_of(DATA.graph) * inside * inside[:, None]))
    assert_close(
        learner.network(batch, DATA.features), full_batch(learner.network, cut)[batch.seeds]
    )


def test_clusters_first_layer_reads_past_the_cut():
    sizes = "sampler.parts=4", "sampler.batch_size=2", "sampler.input_fanout=90"
    learner = learner_for(DATA, "model=gcn", "model.layers=1", "sampler=cluster", *sizes)
    batch = next(batches(learner))
    assert_close(
        learner.network(batch, DATA.features), full_batch(learner.network, DATA)[batch.seeds]
    )


def test_metis_finds_two_cliques_in_a_directed_graph():
    data = dataset_on(graph_of(torch.block_diag(*[torch.ones(40, 40).triu()] * 2)))
    assert learner_for(data, "sampler=cluster", "sampler.parts=2").sampler.cut == 0


@pytest.mark.parametrize(
    "sampler",
    [
        ["sampler=gas", "sampler.parts=6", "sampler.batch_size=1"],
        ["sampler=control_variate", "sampler.batch_size=15"],
    ],
    ids=" ".join,
)
def test_histories_become_exact_with_frozen_weights(sampler):
    data = replace(DATA, train=Examples(torch.arange(90).int(), torch.arange(90) % 3))
    learner = learner_for(data, "model=gcn", "model.layers=3", *sampler)
    learner.start_epoch()
    for table in learner.history.tables:
        table.normal_()
    exact, errors = full_batch(learner.network, data), []
    for epoch in range(3):
        found = [
            learner.network(b, data.features, None, learner.history) - exact[b.seeds]
            for b in batches(learner, epoch)
        ]
        errors.append(torch.cat(found).abs().max())
    assert errors[0] > 0.01
    assert errors[2] < 1e-5


def test_control_variate_errs_far_less_than_neighbor():
    data, errors = dataset_on(random_graph(200, 0.1)), {}
    for name in ("neighbor", "control_variate"):
        learner = learner_for(
            data, "model=gcn", f"sampler={name}", "sampler.fanouts=2", "model.dropout=0"
        )
        train_epochs(learner, 5)  # leaves the history one step stale
        (batch,) = batches(learner, 9)
        outputs = learner.network(batch, data.features, None, learner.history)
        errors[name] = (outputs - full_batch(learner.network, data)[batch.seeds]).norm()
    assert 0 < errors["control_variate"] < errors["neighbor"] / 5


def test_labor_touches_fewer_nodes_than_neighbor():
    data, touched = dataset_on(random_graph(900, 0.1)), {}
    for name in ("neighbor", "labor"):
        batch = next(
            batches(
                learner_for(data, f"sampler={name}", "sampler.fanouts=5", "sampler.batch_size=40")
            )
        )
        touched[name] = len(batch.blocks[0].sources.unique())
    assert touched["labor"] < touched["neighbor"] / 2


def test_ladies_keeps_row_sums_and_about_its_layer_size():
    data = dataset_on(random_graph(900, 0.1))
    batch = next(
        batches(
            learner_for(data, "sampler=ladies", "sampler.layer_size=200", "sampler.batch_size=20")
        )
    )
    last = batch.blocks[-1]
    assert_close(
        ops.aggregate(last, torch.ones(last.table_rows, 1), "sum")[:, 0],
        data.graph.degree[batch.seeds],
    )
    assert 170 < last.table_rows < 260


def test_a_shadow_output_does_not_depend_on_batch_mates():
    learner, key = (
        learner_for(DATA, "sampler=shadow", "sampler.fanouts=[2,2]", "model.layers=4"),
        ops.Key.of(0),
    )
    together = learner.network(learner.sampler.batch(DATA.val.nodes, key), DATA.features)
    alone = [
        learner.network(learner.sampler.batch(seed, key), DATA.features)
        for seed in DATA.val.nodes.split(1)
    ]
    assert_close(together, torch.cat(alone))
