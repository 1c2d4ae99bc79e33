"""Typed graphs: HAN and HGT against PyG's layers, and sampling by relation."""

from dataclasses import replace

import pytest
import torch
import torch_geometric as pyg
from torch.func import functional_call

from gnnscale import nn, ops
from gnnscale.errors import UserError
from gnnscale.nn.han import PathAttention
from gnnscale.transforms.inductive import TrainingPart
from gnnscale.transforms.metapaths import MetaPaths, parse

from support import (
    SAMPLERS,
    assert_close,
    assert_same_function,
    batches,
    dense,
    full_batch,
    infer,
    learner_for,
    loaded,
    some_nodes,
    train_epochs,
    training_loss,
    whole,
)

MODELS = [
    ["model=han"],
    ["model=han", "model.layers=2"],
    ["model=hgt"],
    ["model=gcn"],
    ["model=gat"],
    ["model.per_relation=true"],
]


@pytest.fixture(scope="module")
def data():
    return loaded(
        "dataset.typed=true",
        "dataset.nodes=120",
        "dataset.degree=4",
        "dataset.classes=3",
        "dataset.width=6",
    )


def matrices(graph):
    """Each relation's adjacency matrix, over all nodes."""
    return (
        dense(whole(graph.by_relation), graph.nodes).unflatten(0, (graph.nodes, -1)).transpose(0, 1)
    )


def edge_indexes(graph):
    types = graph.types
    return {
        (types.names[source], name, types.names[to]): matrix.nonzero().T.flip(0)
        - torch.tensor([[types.starts[source]], [types.starts[to]]])
        for (source, name, to), matrix in zip(types.relations, matrices(graph), strict=True)
    }


def randomised(layer):
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return layer


def test_hgt_is_pygs(data):
    graph, types, edges = data.graph, data.graph.types, edge_indexes(data.graph)
    layer, h = (
        randomised(nn.HGT(8, 8, False, types, heads=2)),
        torch.randn(graph.nodes, 8, requires_grad=True),
    )
    nodes = some_nodes(graph, 30)
    for block in (
        whole(graph),
        ops.block_of(ops.in_edges(graph, nodes), nodes, graph.weighted_degree),
    ):
        weights = {
            f"{name}_rel.weight": layer.by_relation[:, i].transpose(0, 1).flatten(0, 1)
            for i, name in enumerate("kv")
        }
        weights |= {
            f"p_rel.{'__'.join(kind)}": layer.prior[r, None] for r, kind in enumerate(edges)
        }
        for t, name in enumerate(types.names):
            weights[f"kqv_lin.lins.{name}.weight"] = layer.weight[t, [0, 2, 1]].mT.flatten(0, 1)
            weights[f"kqv_lin.lins.{name}.bias"] = layer.bias[t, [0, 2, 1]].flatten()
            weights[f"out_lin.lins.{name}.weight"], weights[f"out_lin.lins.{name}.bias"] = (
                layer.weight[t, 3].T,
                layer.bias[t, 3],
            )
            weights[f"skip.{name}"] = layer.gate[t, None]
        by_type = dict(zip(types.names, h.tensor_split(types.starts[1:-1]), strict=True))
        theirs = functional_call(
            pyg.nn.HGTConv(8, 8, (types.names, list(edges)), 2),
            weights,
            (by_type, edges),
            strict=True,
        )
        theirs = torch.cat([theirs[name] for name in types.names])[block.own]
        assert_same_function(layer(block, h, ops.IDENTITY), theirs, [h, *layer.parameters()])


def test_hgt_on_a_block_with_no_messages(data):
    types = replace(data.graph.types, relations=data.graph.types.relations[:1])  # items send none
    nodes, h = torch.arange(2).int(), torch.randn(2, 8, requires_grad=True)
    edges = ops.Edges(torch.zeros(3).long(), nodes[:0], None, None, nodes[:0].byte(), types)
    nn.HGT(8, 8, False, types)(
        ops.block_of(edges, nodes, torch.zeros(2)), h, ops.IDENTITY
    ).sum().backward()
    assert_close(h.grad, torch.full((2, 8), 1 - torch.ones(()).sigmoid()))


def test_han_is_pygs(data):
    graph, items = (
        MetaPaths(("item-user-item", "item-tag-item"), 10_000)(data).graph,
        data.graph.types.starts[1],
    )
    edges = {
        kind: pyg.utils.add_self_loops(index, num_nodes=items)[0]
        for kind, index in edge_indexes(graph).items()
    }
    layer, h = (
        randomised(PathAttention(6, 8, False, 2, heads=2)),
        torch.randn(graph.nodes, 6, requires_grad=True),
    )
    weights = {
        "proj.item.weight": layer.weight[0].T,
        "proj.item.bias": layer.bias,
        "q": layer.query[0],
    }
    weights |= {"k_lin.weight": layer.key_weight[0].T, "k_lin.bias": layer.key_bias}
    for vectors, kind in zip(layer.vectors, edges, strict=True):
        weights[f"lin_src.{'__'.join(kind)}"], weights[f"lin_dst.{'__'.join(kind)}"] = vectors[
            :, None
        ]
    oracle = pyg.nn.HANConv(6, 8, (["item"], list(edges)), 2)
    theirs = functional_call(oracle, weights, ({"item": h[:items]}, edges), strict=True)["item"]
    nodes = torch.arange(items).int()
    block = ops.block_of(ops.in_edges(graph, nodes), nodes, graph.weighted_degree)
    assert_same_function(layer(block, h, ops.IDENTITY), theirs, [h, *layer.parameters()])


def test_metapath_neighbours_are_the_product_or_a_bounded_part_of_it(data):
    rates, rated = matrices(data.graph)[:2]
    product = (rates @ rated).fill_diagonal_(0) > 0
    (exact,), (capped,) = (
        matrices(MetaPaths(("item-user-item",), most)(data).graph) > 0 for most in (10_000, 4)
    )
    assert exact.equal(product)
    assert capped.sum(1).max() == 4
    assert not (capped & ~product).any()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("item-shop-item", "'shop', which is not a type"),
        ("item-user-tag-item", "does not chain.*user to tag"),
        ("user-item-user", "end with item"),
    ],
)
def test_a_bad_metapath_is_named(data, path, message):
    with pytest.raises(UserError, match=message):
        parse(data.graph.types, path)


def test_sage_keeps_weights_for_each_relation(data):
    layer, h = (
        nn.SAGE(5, 4, False, types=data.graph.types),
        torch.randn(data.graph.nodes, 5, requires_grad=True),
    )
    means = [
        matrix @ h / matrix.sum(1, keepdim=True).clamp(min=1) for matrix in matrices(data.graph)
    ]
    assert_same_function(
        layer(whole(data.graph), h, ops.IDENTITY),
        torch.cat([h, *means], 1) @ layer.weight[0],
        [h, layer.weight],
    )


def test_fanouts_hold_for_each_relation(data):
    learner = learner_for(
        data,
        "model.layers=1",
        "sampler.fanouts=1",
        "sampler.relation_fanouts={user__rates__item:3}",
    )
    (batch,) = batches(learner)
    drawn = ops.relation_indptr(batch.blocks[0]).diff().view(len(batch.seeds), -1)
    assert drawn.equal(
        matrices(data.graph).sum(2).T[batch.seeds].long().minimum(torch.tensor([3, 1, 1, 1]))
    )
    with pytest.raises(UserError, match="user__likes__item"):
        learner_for(data, "sampler.relation_fanouts={user__likes__item:3}")


def test_the_budget_sampler_does_not_starve_a_rare_type():
    data = loaded("dataset.typed=true", "dataset.nodes=6000")
    batch = next(
        batches(
            learner_for(
                data,
                "model=hgt",
                "sampler=hgt_budget",
                "sampler.layer_size=100",
                "sampler.batch_size=300",
            )
        )
    )
    _, users, tags = data.graph.types.of(batch.blocks[-1].ids).bincount().tolist()
    assert (users, tags) == pytest.approx((100, 100), abs=25)


@pytest.mark.parametrize(
    "sampler", [name for name in SAMPLERS if name not in ("shadow", "control_variate")]
)
@pytest.mark.parametrize("model", MODELS, ids=" ".join)
def test_typed_models_learn_with_every_sampler(data, model, sampler):
    learner = learner_for(data, *model, f"sampler={sampler}", "model.dropout=0")
    before = training_loss(learner)
    train_epochs(learner, 8)
    outputs = infer(learner, data.train.nodes, chunk_floats=300)
    assert training_loss(learner) < before
    assert_close(outputs, full_batch(learner.network, learner.data)[data.train.nodes])


@pytest.mark.parametrize("model", MODELS, ids=" ".join)
def test_taking_everything_is_full_batch(data, model):
    outputs = []
    for sampler in (
        ["sampler=full"],
        ["sampler.fanouts=-1"],
        ["sampler=cluster", "sampler.parts=1"],
    ):
        learner = learner_for(data, *model, *sampler)
        (batch,) = batches(learner)
        outputs.append(learner.network.eval()(batch, data.features, ops.Key.of(1)))
    assert_close(outputs[1], outputs[0])
    assert_close(outputs[2], outputs[0])


def test_the_inductive_graph_keeps_the_other_types(data):
    part, items = TrainingPart()(data), data.graph.types.starts[1]
    kept = torch.cat([data.train.nodes, torch.arange(items, data.graph.nodes)])
    assert matrices(part.graph).equal(matrices(data.graph)[:, kept][:, :, kept])
    assert part.graph.types.starts[1] == len(data.train)


def test_models_that_need_types_say_so():
    for model in ("model=han", "model=hgt", "model.per_relation=true"):
        with pytest.raises(UserError, match="needs a typed graph"):
            learner_for(loaded("dataset=karate"), model)


def test_imdb(cli, public_data):
    data = loaded("dataset=imdb")
    assert (data.graph.types.starts, data.graph.edges, data.graph.types.widths) == (
        [0, 4278, 6359, 11616],
        2 * (4278 + 12828),
        [3066] * 3,
    )
    assert [len(part) for part in (data.train, data.val, data.test)] == [400, 400, 3478]
    first, second = (
        cli.train("dataset=imdb", "model=han", "train.epochs=30", name=name) for name in "ab"
    )
    assert first["test"] == second["test"] > 0.52
    assert sum(first["metapath_weights"].values()) == pytest.approx(1, abs=1e-3)
    assert set(first["metapath_weights"]) == {"movie-director-movie", "movie-actor-movie"}
