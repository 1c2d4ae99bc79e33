"""task=link and task=edge."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from torch_geometric.data import HeteroData
from torch_geometric.nn import LightGCN

from gnnscale import ops
from gnnscale.core.batch import Batch
from gnnscale.core.links import TEST
from gnnscale.engine.evaluation import evaluate
from gnnscale.errors import UserError
from gnnscale.nn.pair_heads import DotHead, ProductHead
from gnnscale.tasks.noise import Draw, Noise
from gnnscale.tasks.ranking import top_lists, unknown_rows

from support import (
    SAMPLERS,
    adjacency_of,
    assert_close,
    dataset_on,
    edge_index_of,
    graph_of,
    graphs,
    parts_for,
    random_graph,
    read_table,
    run_for,
    train_epochs,
    whole,
    write_table,
)

DATA = dataset_on(random_graph(120, 0.08))


def as_set(pairs, both_ways=False):
    found = set(map(tuple, pairs.tolist()))
    return found | {pair[::-1] for pair in found} if both_ways else found


@settings(max_examples=15)
@given(st.integers(0, 99), st.booleans(), st.booleans(), st.sampled_from(["neighbor", "gas"]))
def test_a_drawn_split_holds_each_edge_out_both_ways(seed, directed, weighted, sampler):
    graph = random_graph(60, 0.1, seed, directed, weighted)
    data = parts_for(dataset_on(graph), "task=link", f"sampler={sampler}").examples
    stored = as_set(edge_index_of(graph).T, both_ways=True)
    shown = as_set(edge_index_of(data.graph).T)
    train, val, test = (as_set(each.nodes, True) for each in (data.train, data.val, data.test))
    assert shown | train | val | test == stored
    assert not (shown & (val | test) or val & test or train & (val | test))
    assert train == shown if sampler == "neighbor" else not train & shown
    assert len(data.test) == pytest.approx(graph.edges / (10 if directed else 20), abs=1.5)
    assert data.graph.symmetric and adjacency_of(data.graph).equal(adjacency_of(data.graph).T)


@settings(max_examples=15)
@given(graphs, st.sampled_from(["gcn", "sage", "gat"]), st.sampled_from(["full", "neighbor"]))
def test_hiding_edges_is_training_on_a_graph_without_them(graph, model, sampler):
    pairs = edge_index_of(graph).T[::3].int()
    adjacency = adjacency_of(graph)
    adjacency[pairs[:, 0], pairs[:, 1]] = adjacency[pairs[:, 1], pairs[:, 0]] = 0
    data = dataset_on(graph)
    keys = [f"model={model}", f"sampler={sampler}", *["sampler.fanouts=-1"] * (sampler != "full")]
    parts = parts_for(data, *keys)
    batch = parts.sampler.batch(data.train.nodes, ops.Key.of(0))
    hidden = ops.Hidden.among(graph, pairs, [0])
    batch = replace(batch, blocks=[ops.hide_edges(block, hidden) for block in batch.blocks])
    without = whole(graph_of(adjacency))
    expected = parts.network(Batch([without] * 2, without.own), data.features)[batch.seeds]
    assert_close(parts.network(batch, data.features), expected)


def test_a_sampled_mean_is_not_one_neighbour_short():
    graph = random_graph(80, 0.5)
    nodes = torch.arange(70).int()
    block = ops.block_of(ops.sample_edges(graph, nodes, 6, ops.Key.of(0)), nodes, graph.degree)
    hidden = ops.Hidden.among(graph, edge_index_of(graph).T[::40].int(), [0])
    shown = ops.hide_edges(block, hidden)
    assert len(shown.sources) < len(block.sources)
    assert_close(ops.aggregate(shown, torch.ones(80, 1), "mean"), torch.ones(70, 1))


def edge_table(path, held_out_seed):
    rng = np.random.default_rng(0)
    pairs = np.argwhere(np.triu(rng.random((90, 90)) < 0.1, 1))
    others = np.argwhere(np.triu(np.random.default_rng(held_out_seed).random((90, 90)) < 0.02, 1))
    path.mkdir()
    rows = [[*pair, "train"] for pair in pairs]
    rows += [[*pair, ("val", "test")[number % 2]] for number, pair in enumerate(others)]
    write_table(path / "edges.csv", ["source", "target", "split"], rows)
    write_table(path / "nodes.csv", ["id", "size"], enumerate(rng.normal(size=90)))
    return "task=link", "dataset=files", f"dataset.path={path}", "model.hidden=8"


@pytest.mark.parametrize(
    "keys",
    [
        *(f"sampler={name}" for name in SAMPLERS),
        *(f"dataset.features={kind}" for kind in ("fastrp", "spectral")),
        "model=sign",
        "model=lightgcn",
        "model=mlp task.loss=softmax",
        "model=gat dataset.directed=true task.head=dot",
        "model.degree=true dataset.virtual_edges=2",
    ],
)
def test_changing_the_held_out_edges_changes_no_loss(tmp_path, keys):
    runs = [run_for(*edge_table(tmp_path / str(n), n), *keys.split()) for n in (1, 2)]
    assert not runs[0].data.test.nodes.equal(runs[1].data.test.nodes)
    first, second = (train_epochs(run.learner, 2) for run in runs)
    assert first == second and first
    assert 0 < next(runs[0].loop.epochs()).val <= 1


@pytest.mark.parametrize(
    "keys", ["sampler=full", "sampler=neighbor", "sampler=cluster", "model=sgc", "sampler=shadow"]
)
def test_nothing_is_learned_on_a_random_graph_even_of_the_training_edges(keys):
    generator = torch.Generator().manual_seed(0)
    linked = (torch.rand(1500, 1500, generator=generator) < 0.008).triu()
    data = dataset_on(graph_of(linked + linked.T), width=4)
    parts = parts_for(data, "task=link", "train.epochs=4", "task.metric=roc_auc", *keys.split())
    epochs = list(parts.loop.epochs())
    _, pairs = parts.learner.draw(parts.sampler.epoch(ops.Key.of(0))[0], ops.Key.of(0))
    odds = torch.zeros(len(pairs)) if pairs.noise_odds is None else pairs.noise_odds
    by_chance = min(
        F.binary_cross_entropy_with_logits(score - odds, pairs.labels.float())
        for score in torch.linspace(-3, 3, 121)
    )
    assert epochs[-1].loss > by_chance - 0.02
    assert parts.task.objective.validate(parts.loop.test().test) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(("even", "hard"), [(1, 1), (2, 1), (3, 2)])
def test_negatives_are_drawn_as_often_as_their_odds_say(directed, even, hard):
    links = parts_for(dataset_on(random_graph(40, 0.12, 1, directed)), "task=link").data.links
    known = ops.in_edges(*links.targets_of(torch.arange(40).int()))
    edges = torch.stack([ops.per_edge(known, torch.arange(40).int()), known.sources], 1)
    edges = edges.repeat(4000, 1)
    edges = edges[torch.randperm(len(edges), generator=torch.Generator().manual_seed(0))]
    noise = Noise(links, even, hard)
    counts = torch.zeros(40, 40).index_put_(
        tuple(noise.pairs(edges, Draw(ops.Key.of(0))).T), torch.tensor(1.0), accumulate=True
    )
    counts = counts if directed else (counts + counts.T) / 2
    pairs = torch.cartesian_prod(torch.arange(40), torch.arange(40)).int()
    pairs = pairs[(links.neighbours.degree[pairs] > 0).all(1)]
    overlaps = ops.overlaps(links.neighbours, pairs)
    odds = noise.log_odds(pairs, torch.ones(len(pairs), dtype=torch.bool), overlaps).exp()
    expected = odds * even * len(edges) / 40**2
    assert ((counts[*pairs.T] - expected).abs() <= 5 * expected.sqrt()).all()


def test_hard_negatives_put_the_best_candidates_in_order(public_data):
    keys = "task=link", "dataset=files", f"dataset.path={public_data / 'seal' / 'Yeast.mat'}"
    keys += "model=gcn", "model.hidden=16", "sampler=full", "sampler.batch_size=1000"
    keys += "sampler.repeats=10", "train.epochs=1"
    even, usual = (
        next(run_for(*keys, *more).loop.epochs()).val for more in (["task.hard_negatives=0"], [])
    )
    assert usual > even + 0.03


@pytest.mark.parametrize("key", ["task.loss=softmax", "dataset.bipartite=true", "dataset.time=day"])
def test_hard_negatives_are_refused_where_they_cannot_be_drawn(tmp_path, key):
    rows = [(*pair, number) for number, pair in enumerate(random_pairs(400))]
    path = write_table(tmp_path / "edges.csv", ["source", "target", "day"], rows)
    keys = "task=link", "dataset=files", f"dataset.path={path}", "task.hard_negatives=1", key
    with pytest.raises(UserError, match=r"task\.hard_negatives is for task\.loss=binary"):
        _ = run_for(*keys).task


def test_a_batch_that_repeats_gets_other_negatives():
    data = parts_for(DATA, "task=link").data
    noise = Noise(data.links, 2, 1)
    first, second = (noise.pairs(data.train.nodes, Draw(ops.Key.of(n))) for n in range(2))
    assert (first == second).all(1).float().mean() < 0.05


@given(st.integers(0, 99))
def test_log_sum_exp_is_torchs(seed):
    generator = torch.Generator().manual_seed(seed)
    scores = (30 * torch.randn(9, 5, generator=generator)).requires_grad_()
    is_left_out = torch.rand(9, 5, generator=generator) < 0.5
    ours = F.softplus(ops.log_sum_exp(scores.clone(), is_left_out))
    theirs = F.softplus(scores.masked_fill(is_left_out, -1e30).logsumexp(1))
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(each.square().sum(), scores)[0] for each in (ours, theirs)))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("head", ["dot", "common"])
def test_scores_are_those_of_a_dense_ranking(directed, head):
    graph = random_graph(70, 0.2, directed=directed)
    parts = parts_for(dataset_on(graph), "task=link", f"task.head={head}")
    next(parts.loop.epochs())
    test = parts.data.test
    (judged,) = evaluate(parts.inference, parts.task, [test], parts.ranks)
    ours = parts.task.objective.scores(judged)
    every = torch.cartesian_prod(torch.arange(70), torch.arange(70)).int()
    with torch.no_grad():
        scores = (
            parts.task.scorer(parts.network.head, parts.inference.encode, every)
            .pairs(every)
            .view(70, 70)
        )
    assert scores.allclose(scores.T, atol=1e-5) != directed
    is_edge = (adjacency_of(graph).T > 0).fill_diagonal_(True)
    queries = sorted(as_set(test.nodes, both_ways=not directed))
    ranks = np.array(
        [stats.rankdata(-np.r_[scores[u, v], scores[u][~is_edge[u]]])[0] for u, v in queries]
    )
    recalls, gains = [], []
    for source in {u for u, _ in queries}:
        is_true = torch.isin(torch.arange(70), torch.tensor([v for u, v in queries if u == source]))
        listed = is_true | ~is_edge[source]
        truth, said = is_true[listed], scores[source][listed]
        recalls.append(truth[said.argsort(descending=True)[:20]].sum() / truth.sum())
        gains.append(metrics.ndcg_score(truth[None], said[None], k=20) if len(truth) > 1 else 1)
    negatives = parts.task.held_out.negatives[TEST]
    assert len(negatives) == len(test) and not is_edge[negatives[:, 0], negatives[:, 1]].any()
    both = torch.cat([test.nodes, negatives])
    labelled = torch.arange(len(both)) < len(test), scores[both[:, 0], both[:, 1]]
    expected = {
        "mrr": (1 / ranks).mean(),
        "hits@10": (ranks <= 10).mean(),
        "recall@20": np.mean(recalls),
        "ndcg@20": np.mean(gains),
        "roc_auc": metrics.roc_auc_score(*labelled),
        "average_precision": metrics.average_precision_score(*labelled),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=2e-3)


def test_the_baselines_lose_no_edge_that_a_model_sets_apart():
    usual, apart = (parts_for(DATA, "task=link", key) for key in ("model=gcn", "model=sgc"))
    assert usual.network and apart.network and apart.data.links.edges < usual.data.links.edges
    assert apart.task.baselines(apart.data) == usual.task.baselines(usual.data)


def test_common_neighbours_have_their_published_rank(public_data):
    folder = public_data / "citeseer_links"
    keys = (
        "dataset=files",
        f"dataset.path={folder / 'graph'}",
        f"task.negatives={folder / 'negatives.csv'}",
    )
    parts = run_for("task=link", "model=gcn", *keys)
    assert parts.network and parts.task.baselines(parts.data)["common_neighbors"] == pytest.approx(
        0.2834, abs=1e-4
    )


@given(st.integers(0, 99), st.booleans())
def test_a_head_scores_many_candidates_as_it_does_a_pair(seed, is_ordered):
    torch.manual_seed(seed)
    h = torch.randn(1100, 6)
    pairs = torch.cartesian_prod(torch.arange(11), torch.arange(1100))
    evidence = torch.rand(11, 1100, 7)
    for head in (DotHead(6, 1, is_ordered), ProductHead(6, 1, is_ordered, 64, 7, seed % 2, True)):
        expected = head(h, pairs, evidence.flatten(0, 1)).view(11, 1100)
        assert_close(head.against(h[:11], h, evidence), expected)


@given(st.integers(0, 99), st.sampled_from([1, 7, 300, 5000]))
def test_top_lists_are_torchs(seed, count):
    scores = torch.randn(5, 700, generator=torch.Generator().manual_seed(seed))
    best, columns = ops.top_of_rows(scores, count)
    assert best.equal(scores.topk(min(count, 700)).values) and scores.gather(
        1, columns.long()
    ).equal(best)


@pytest.mark.parametrize("layers", [1, 3])
def test_lightgcn_is_pygs(layers):
    parts = parts_for(
        DATA, "task=link", "model=lightgcn", f"model.layers={layers}", "sampler.fanouts=-1"
    )
    theirs = LightGCN(120, 8, layers)
    theirs.embedding.weight = parts.network.inputs.nodes.embeddings
    expected = theirs.get_embedding(edge_index_of(parts.data.graph))
    nodes = torch.arange(5, 30).int()
    assert_close(torch.cat(list(parts.inference.encode(nodes))), expected[nodes])
    ours = parts.network(parts.sampler.batch(nodes, ops.Key.of(0)), parts.learner.data.features)
    grads = (
        torch.autograd.grad(h.square().sum(), theirs.embedding.weight)[0]
        for h in (ours, expected[nodes])
    )
    assert_close(*(grad.to_dense() for grad in grads))


def purchases(users=150):
    """A user buys among the items of one of three tastes, and rates by the item's number."""
    rng = np.random.default_rng(0)
    bought = [
        (user, user % 3 + 3 * item) for user in range(users) for item in rng.choice(15, 8, False)
    ]
    return [[f"u{user}", f"=i{item}", 1 + item % 4 + user % 2] for user, item in bought]


def test_two_commands_recommend_new_items_of_the_right_kind(cli):
    rows = [row[:2] for row in purchases()]
    write_table(cli.folder / "bought.csv", ["user", "item"], rows)
    result = cli.train("task=link", "dataset=files", "dataset.edges=bought.csv")
    assert result["metric"] == "recall@20" and result["test"] > result["baselines"]["popularity"]
    assert cli("predict", "run", "--top", 5, "-o", "top.csv").returncode == 0
    top = read_table(cli.folder / "top.csv")
    assert list(top[0]) == ["source", "target", "rank", "score"] and len(top) == 150 * 5
    pairs = [(row["source"], row["target"].removeprefix("'")) for row in top]
    assert not set(pairs) & set(map(tuple, rows))
    assert np.mean([int(user[1:]) % 3 == int(item[2:]) % 3 for user, item in pairs]) > 0.9

    write_table(cli.folder / "pairs.csv", ["item", "user"], [pair[::-1] for pair in pairs[:7]])
    assert cli("predict", "run", "--pairs", "pairs.csv", "-o", "scores.csv").returncode == 0
    scores = [float(row["score"]) for row in read_table(cli.folder / "scores.csv")]
    assert scores == pytest.approx([float(row["score"]) for row in top[:7]], abs=1e-4)
    write_table(cli.folder / "pairs.csv", ["source", "target"], [["u1", "=i1"], ["u1", "u2"]])
    assert (
        "'u2' in data row 2" in cli("predict", "run", "--pairs", "pairs.csv", "-o", "x.csv").stderr
    )

    write_table(cli.folder / "newer.csv", ["user", "item"], [["ada", "=i1"], ["ada", "=i4"], *rows])
    done = cli(
        "predict", "run", "dataset.edges=newer.csv", "--nodes", "ada", "--top", 3, "-o", "ada.csv"
    )
    assert done.returncode == 0, done.stderr
    assert [int(row["target"][3:]) % 3 for row in read_table(cli.folder / "ada.csv")] == [1, 1, 1]
    assert cli("predict", "run", "--embeddings", "-o", "rows.csv").returncode == 0
    kinds = [row["type"] for row in read_table(cli.folder / "rows.csv")]
    assert (kinds.count("user"), kinds.count("item")) == (150, 45)


def test_each_row_of_the_edge_table_gets_a_number(cli):
    rows = purchases() * 2
    write_table(cli.folder / "rated.csv", ["user", "item", "weight"], rows)
    result = cli.train(
        "task=edge",
        "dataset=files",
        "dataset.edges=rated.csv",
        "dataset.label=weight",
        "dataset.task=regression",
    )
    assert sum(result["graph"][part] for part in ("train", "val", "test")) == len(rows)
    assert (
        result["test"]
        > 0.9
        > result["baselines"]["target_mean"]
        > result["baselines"]["source_mean"]
    )
    assert cli("predict", "run", "-o", "out.csv").returncode == 0
    said = read_table(cli.folder / "out.csv")
    assert [row["source"] for row in said] == [row[0] for row in rows]
    assert (
        metrics.r2_score([row[2] for row in rows], [float(row["prediction"]) for row in said]) > 0.9
    )


def test_a_link_run_resumes_to_the_same_weights_on_two_ranks(cli):
    keys = (
        "task=link",
        "dataset.nodes=400",
        "model=sage",
        "hardware.processes=2",
        "sampler.batch_size=256",
    )
    straight = cli.train(*keys, "train.epochs=3", name="straight")
    cli.train(*keys, "train.epochs=1")
    assert cli("resume", "run", "train.epochs=3").returncode == 0
    assert cli.result("run")["test_scores"] == straight["test_scores"]


def test_a_typed_graphs_named_relation_is_held_out_with_its_twin():
    parts = run_for(
        "task=link", "dataset.nodes=600", "dataset.typed=true", "model=hgt", "task.relation=0"
    )
    with pytest.raises(UserError, match="one of: "):
        parts.data  # noqa: B018
    types = parts.stored.schema.types
    title = types.title(types.relations[0])
    parts = run_for(
        "task=link",
        "dataset.nodes=600",
        "dataset.typed=true",
        "model=hgt",
        f"task.relation={title}",
    )
    data = parts.data
    lost = as_set(edge_index_of(parts.stored.graph).T) - as_set(edge_index_of(data.graph).T)
    assert lost == as_set(torch.cat([data.val.nodes, data.test.nodes]), both_ways=True)
    assert next(parts.loop.epochs()).val > 0


@pytest.mark.parametrize(
    ("edges", "negatives", "words"),
    [
        ([[1, 2], [2, 3]], None, "leave none"),
        ([[a, b] for a in range(9) for b in range(a)], None, "Nearly every pair"),
        (
            [[n, n + 1] for n in range(40)],
            [[1, 5, "val"], [4, 3, "test"]],
            "row 2 has 4 and 3, which is an edge",
        ),
        ([[n, n + 1] for n in range(40)], [[1, 5, "val"]], "no negatives whose split is test"),
    ],
)
def test_what_cannot_be_split_gets_one_message(tmp_path, edges, negatives, words):
    keys = [f"dataset.edges={write_table(tmp_path / 'e.csv', ['source', 'target'], edges)}"]
    if negatives:
        path = write_table(tmp_path / "n.csv", ["source", "target", "split"], negatives)
        keys.append(f"task.negatives={path}")
    with pytest.raises(UserError, match=words):
        run_for("task=link", "dataset=files", "model=sage", *keys).network  # noqa: B018


@pytest.mark.parametrize(
    "key", ["model.labels=true", "dataset.inductive=true", "dataset.features=node2vec", "model=han"]
)
def test_what_is_for_nodes_is_refused_before_any_work(key):
    with pytest.raises(UserError, match="for task=node"):
        run_for("task=link", key)


def random_pairs(count, nodes=60, seed=0):
    return np.unique(np.random.default_rng(seed).integers(nodes, size=(count, 2)), axis=0).tolist()


@pytest.mark.parametrize("is_bipartite", [False, True])
def test_the_fused_top_lists_are_those_of_matmul_and_topk(tmp_path, is_bipartite):
    path = write_table(tmp_path / "edges.csv", ["source", "target"], random_pairs(3000, 300))
    keys = "model=lightgcn", "model.hidden=24", f"dataset.bipartite={is_bipartite}"
    parts = run_for("task=link", "dataset=files", f"dataset.edges={path}", *keys)
    links = parts.data.links
    sources = torch.tensor(links.sources).int()
    with torch.no_grad():
        every = torch.arange(parts.data.graph.nodes).int()
        scorer = parts.task.scorer(parts.network.head, parts.inference.encode, every)
        (found,) = top_lists(scorer, links, sources, 20)
        ((_, scores),) = unknown_rows(scorer, links, sources)
    expected = scores.topk(20)
    assert_close(found.scores.view(-1, 20), expected.values)
    listed = scores.gather(1, found.targets.view(-1, 20).long() - links.targets.start)
    assert_close(listed, expected.values)


def test_a_reversed_copy_of_the_relation_carries_no_held_out_edge(tmp_path):
    pairs = random_pairs(400)
    write_table(tmp_path / "user__rates__film.csv", ["user", "film"], pairs)
    write_table(tmp_path / "film__rated_by__user.csv", ["film", "user"], [p[::-1] for p in pairs])
    data = run_for(
        "task=link", "dataset=files", f"dataset.path={tmp_path}", "task.relation=rates"
    ).data
    adjacency = adjacency_of(data.graph)
    assert not (adjacency + adjacency.T)[(*data.test.nodes.T,)].any()


def test_a_source_s_evidence_is_the_same_for_the_right_target_and_the_wrong_ones(tmp_path):
    path = write_table(tmp_path / "edges.csv", ["user", "film"], random_pairs(600))
    keys = "dataset.bipartite=true", "task.head=common", "task.loss=softmax", "model=sage"
    learner = run_for("task=link", "dataset=files", f"dataset.edges={path}", *keys).learner
    _, targets = learner.draw(torch.arange(20), ops.Key.of(0))
    right, wrong = targets.evidence[:, [3, 5]].tensor_split([20])
    assert wrong.view(20, -1, 2).eq(right[:, None]).all()


def test_a_held_out_row_of_a_training_pair_changes_no_loss(tmp_path):
    def losses(amount):
        rows = [
            (*pair, n % 2, n % 7 if part == "train" else amount, part)
            for part in ("train", "val", "test")
            for n, pair in enumerate(random_pairs(200))
        ]
        header = ["source", "target", "label", "amount", "split"]
        path = write_table(tmp_path / f"edges{amount}.csv", header, rows)
        parts = run_for("task=edge", "dataset=files", f"dataset.edges={path}", "model=sage")
        return train_epochs(parts.learner, 2)

    assert losses(1) == losses(6)


def test_a_complete_directed_graph_is_refused(tmp_path):
    pairs = [(u, v) for u in range(20) for v in range(20) if u != v]
    path = write_table(tmp_path / "edges.csv", ["source", "target"], pairs)
    parts = run_for("task=link", "dataset=files", f"dataset.edges={path}", "dataset.directed=true")
    with pytest.raises(UserError, match="Nearly every pair"):
        parts.network  # noqa: B018


def test_a_typed_pyg_graph_needs_no_labels_for_links(tmp_path):
    graph = HeteroData()
    graph["user"].num_nodes = graph["film"].num_nodes = 60
    graph["user", "rates", "film"].edge_index = torch.tensor(random_pairs(400)).T.contiguous()
    graph["user"].height = torch.ones(60)
    torch.save(graph, tmp_path / "graph.pt")
    data = run_for("task=link", "dataset=files", f"dataset.path={tmp_path / 'graph.pt'}").data
    assert data.schema.caveats == ["user: arrays that have no role, and are not read: height"]
    assert data.links.is_bipartite and len(data.test)
