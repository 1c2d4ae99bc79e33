"""Linked tables and times: what is read, and that no example sees its future."""

import datetime as dt
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gnnscale
from gnnscale import ops
from gnnscale.core.time import seeds_at
from gnnscale.errors import UserError
from gnnscale.store.ids import read_ids

from support import run_for, saved_run, train_epochs, write_table

pytestmark = pytest.mark.filterwarnings("ignore::gnnscale.Note")

DAYS = 120
SMALL = "dataset=files", "model.hidden=8", "sampler.batch_size=64", "sampler.fanouts=3"


def day(number, spelling="%Y-%m-%d"):
    return (dt.date(2020, 1, 1) + dt.timedelta(int(number))).strftime(spelling)


def shop(seed=0, customers=30, orders=500):
    """Each table's header, and its rows, each after its day. An item has its order's."""
    random = np.random.default_rng(seed)
    moods = random.normal(size=customers)
    days = random.integers(0, DAYS, orders)
    buyers = random.integers(customers, size=orders)
    amounts = (moods[buyers] + 0.3 * random.normal(size=orders)).round(2)
    owners = random.integers(orders, size=2 * orders)
    return {
        "customers": (
            ["customer_id", "age"],
            [(-1, [f"c{n}", 20 + n % 7]) for n in range(customers)],
        ),
        "products": (["id", "price"], [(-1, [n + 1, n % 5 + 0.5]) for n in range(12)]),
        "orders": (
            ["order_id", "customer_id", "placed", "amount"],
            [(d, [n, f"c{buyers[n]}", day(d), amounts[n]]) for n, d in enumerate(days)],
        ),
        "order_items": (
            ["orderId", "ProductID", "count"],
            [(days[o], [o, random.integers(1, 13), random.integers(1, 4)]) for o in owners],
        ),
        "churn": (
            ["customer_id", "date", "churned"],
            [
                (-1, [f"c{n}", day(d), int(moods[n] > 0)])
                for d in range(20, DAYS, 10)
                for n in range(customers)
            ],
        ),
    }


def messages(seed=0, people=25, count=700):
    """Most go to one of the sender's two friends. The rows are in no order."""
    random = np.random.default_rng(seed)
    senders = random.integers(people, size=count)
    steps = np.where(random.random(count) < 0.8, random.integers(1, 3, count), 7)
    rows = [
        (d, [f"p{u}", f"p{(u + s) % people}", day(d), round(random.random(), 2), int(u % 2)])
        for u, s, d in zip(senders, steps, random.integers(0, DAYS, count), strict=True)
    ]
    return {"edges": (["source", "target", "sent", "length", "spam"], rows)}


def write(folder, tables, change=lambda name, when, row: row):
    folder.mkdir(exist_ok=True)
    for name, (header, rows) in tables.items():
        changed = (change(name, when, list(row)) for when, row in rows)
        write_table(folder / f"{name}.csv", header, [row for row in changed if row is not None])
    return folder


def shop_keys(folder):
    return f"dataset.path={folder}", "dataset.examples=churn.csv", "dataset.label=churned"


def titles(data):
    types = data.schema.types
    return {types.title(each) for each in types.relations if not each.name.startswith("rev_")}


def test_keys_are_found_from_names_and_values(tmp_path):
    data = run_for(*SMALL, *shop_keys(write(tmp_path, shop()))).stored
    assert titles(data) == {
        "orders__customer_id__customers",
        "order_items__orderId__orders",
        "order_items__ProductID__products",
    }
    assert data.graph.edges == 2 * (500 + 2 * 1000)
    assert data.train.time.max() < data.val.time.min() <= data.val.time.max() < data.test.time.min()


def test_a_null_or_dangling_key_is_no_edge(tmp_path):
    def change(name, when, row):
        return (
            [row[0], ["", "NULL", "c99"][row[0]], *row[2:]]
            if name == "orders" and row[0] < 3
            else row
        )

    data = run_for(*SMALL, *shop_keys(write(tmp_path, shop(), change))).stored
    assert data.graph.edges == 2 * (497 + 2 * 1000)
    assert any("1 cells of customer_id" in note for note in data.schema.notes)


def test_an_unclear_key_is_asked_about_and_settled_by_the_config(tmp_path):
    tables = shop()
    tables["order_items"][0][1] = "thing_id"
    keys = *SMALL, *shop_keys(write(tmp_path, tables))
    with pytest.raises(UserError, match=r"does 'thing_id' refer to .*dataset.keys="):
        run_for(*keys).stored  # noqa: B018
    data = run_for(*keys, "dataset.keys={order_items.thing_id:products}").stored
    assert "order_items__thing_id__products" in titles(data)


def test_a_table_that_counts_its_own_rows_under_another_s_key_is_not_linked_by_it(tmp_path):
    tables = shop()
    rows = [(d, [n, f"c{n % 30}", day(d), n % 3]) for n, d in enumerate(range(0, DAYS, 2))]
    tables["rush_orders"] = ["order_id", "customer_id", "placed", "fee"], rows
    found = titles(run_for(*SMALL, *shop_keys(write(tmp_path, tables))).stored)
    assert "rush_orders__customer_id__customers" in found
    assert "rush_orders__order_id__orders" not in found


def test_two_dates_are_asked_about_and_the_later_one_is_no_feature(tmp_path):
    tables = shop()
    tables["orders"][0].append("refunded")
    for when, row in tables["orders"][1]:
        row.append(day(when + 30))
    keys = *SMALL, *shop_keys(write(tmp_path, tables))
    with pytest.raises(UserError, match="from when is a row known"):
        run_for(*keys).stored  # noqa: B018
    spec = run_for(*keys, "dataset.time=[date,placed]").stored.schema.spec
    assert [each["name"] for each in spec["columns"]["orders"]] == ["amount"]


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%Y", "%b %d, %Y", "%Y%m%d", "%d-%b-%y %I.%M.%S %p", "%s", "%s000"],
)
def test_a_time_may_be_spelled_in_any_usual_way(tmp_path, spelling):
    def respelled(name, when, row):
        moment = dt.datetime.fromisoformat(row[2]).replace(tzinfo=dt.UTC)
        text = spelling.replace("%s", str(int(moment.timestamp())))
        return [*row[:2], moment.strftime(text), *row[3:]]

    plain, other = (
        run_for("task=link", *SMALL, f"dataset.path={folder}", "dataset.time=sent").stored
        for folder in (
            write(tmp_path / "a", messages()),
            write(tmp_path / "b", messages(), respelled),
        )
    )
    assert plain.graph.clock.edges.equal(other.graph.clock.edges)
    assert plain.test.nodes.equal(other.test.nodes)


def test_a_spreadsheets_count_of_days_is_the_time_if_it_is_named_a_date(tmp_path):
    def counted(name, when, row):
        return [*row[:2], 43_831 + when, *row[3:]]

    tables = messages()
    tables["edges"][0][2] = "Date sent"
    plain, other = (
        run_for("task=link", *SMALL, f"dataset.path={folder}").stored
        for folder in (write(tmp_path / "a", tables), write(tmp_path / "b", tables, counted))
    )
    assert plain.graph.clock.edges.equal(other.graph.clock.edges)


def test_an_ambiguous_day_and_month_is_a_question(tmp_path):
    def change(name, when, row):
        return [*row[:2], f"{when % 12 + 1}/{when // 12 + 1}/2020", *row[3:]]

    with pytest.raises(UserError, match="day_first"):
        run_for("task=link", *SMALL, f"dataset.path={write(tmp_path, messages(), change)}").stored  # noqa: B018


def test_a_date_is_the_time_of_events_unless_the_split_is_random(tmp_path):
    keys = "task=link", *SMALL, f"dataset.path={write(tmp_path, messages())}"
    timed = run_for(*keys, "dataset.test_from=2020-04-10").stored
    assert timed.graph.edges == 2 * 700  # repeats stay apart
    assert timed.test.time.min() == dt.datetime(2020, 4, 10, tzinfo=dt.UTC).timestamp()
    assert run_for(*keys, "dataset.split=random").stored.graph.clock is None


@given(st.integers(0, 50), st.integers(1, 6), st.sampled_from(["latest", "even"]))
@settings(max_examples=6)
def test_a_sample_is_the_latest_earlier_edges_or_spread_over_them(
    tmp_path_factory, seed, most, way
):
    tables = messages(seed)
    folder = write(tmp_path_factory.mktemp("graph"), tables)
    keys = f"sampler.fanouts={most}", f"sampler.earlier={way}", "model.layers=1"
    parts = run_for("task=link", *SMALL, f"dataset.path={folder}", *keys)
    ids = read_ids(parts.stored).to_pylist()
    now = dt.datetime(2020, 3, 1, tzinfo=dt.UTC).timestamp()
    (block,) = parts.sampler.batch(seeds_at(torch.arange(25), now), ops.Key.of(seed)).blocks
    events = sorted(tables["edges"][1], key=lambda event: event[0])
    for node in range(25):
        own = slice(*block.indptr[node : node + 2].tolist())
        taken = [ids[n] for n in block.ids[block.sources[own][block.relation[own] == 0]]]
        earlier = [row[0] for when, row in events if row[1] == ids[node] and when < 60]
        if way == "latest":
            assert taken == earlier[-most:]
        assert len(taken) == min(most, len(earlier)) and set(taken) <= set(earlier)


def without_future(cut, scrambles):
    def change(name, when, row):
        if when < cut:
            return row
        if not scrambles:
            return None
        if name == "edges":
            return [row[1], row[0], row[2], 1 - row[3], 1 - row[4]]
        return [row[0], "c0", row[2], -row[3]] if name == "orders" else [row[0], 1, 3]

    return change


CASES = {
    "node": ("model=sage", "model.per_relation=true"),
    "node by degrees": ("model=gcn", "sampler.earlier=even"),
    "node by attention": ("model=gat", "model.layers=3"),
    "edge": ("task=edge", "dataset.label=spam", "model=gin", "model.layers=2"),
    "link": ("task=link", "dataset.ignore=[spam]", "model=sage", "model.ids=true"),
}


@pytest.fixture(scope="module", params=CASES)
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("timed")
    is_node = request.param.startswith("node")
    tables = shop() if is_node else messages()
    write(folder / "data", tables)
    graph = shop_keys(folder / "data") if is_node else [f"dataset.path={folder / 'data'}"]
    run = saved_run(folder / "run", *SMALL, *graph, *CASES[request.param], "train.epochs=1")
    return gnnscale.load(run), tables, request.param


@given(st.integers(30, 90), st.booleans())
@settings(max_examples=5)
def test_nothing_from_a_time_on_changes_an_answer_for_it(trained, tmp_path_factory, cut, scrambles):
    model, tables, case = trained
    folder = write(tmp_path_factory.mktemp("changed"), tables, without_future(cut, scrambles))
    other = model.with_graph(f"dataset.path={folder}", "dataset.accept_changes=true")
    pairs = {"source": ["p1", "p2", "p3"], "target": ["p2", "p9", "p4"], "length": [0.5] * 3}
    questions = {
        "edge": [{"pairs": pairs}],
        "link": [{"pairs": pairs}, {"nodes": ["p1"], "top": 5}],
    }
    for question in questions.get(case, [{}]):
        column = "score" if case == "link" else "probability_1"
        ours, theirs = (each.predict(**question, time=day(cut))[column] for each in (model, other))
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
        ours, theirs = (each.predict(**question, time=day(DAYS))[column] for each in (model, other))
        assert not np.allclose(ours, theirs, atol=1e-6, rtol=0)


def test_an_answer_depends_on_no_batch_mate(trained):
    model, _, case = trained
    if case.startswith("node"):
        every, one = model.predict(time=day(50)), model.predict(["c3"], time=day(50))
        assert one["probability_1"][0].as_py() == pytest.approx(
            every["probability_1"][3].as_py(), 1e-4
        )
    else:
        pairs = {"source": ["p1", "p1"], "target": ["p2"] * 2, "length": [1, 1]}
        both = model.predict(pairs=pairs | {"time": [day(90), day(50)]}).to_pylist()
        one = model.predict(pairs=pairs, time=day(50)).to_pylist()
        column = "score" if case == "link" else "probability_1"
        assert both[1][column] == pytest.approx(one[0][column], abs=1e-5)


@pytest.mark.parametrize("task", [("task=link",), ("task=edge", "dataset.label=spam")])
def test_held_out_events_change_no_loss(tmp_path, task):
    def losses(folder):
        keys = (
            f"dataset.path={folder}",
            "dataset.val_from=2020-03-21",
            "dataset.test_from=2020-04-10",
        )
        return train_epochs(run_for(*task, *SMALL, *keys, "model=gcn").learner, 1)

    tables = messages()
    tables["edges"][1].sort(key=lambda event: event[0])  # or the nodes' numbers would change
    changed = write(tmp_path / "b", tables, without_future(80, scrambles=True))
    assert losses(write(tmp_path / "a", tables)) == losses(changed)


@pytest.mark.parametrize(("delay", "least", "most"), [(0, 0.3, 0.7), (-1, 0.95, 1)])
def test_a_planted_row_helps_only_if_it_comes_before(tmp_path, delay, least, most):
    random = np.random.default_rng(0)
    tables = shop(orders=50)
    for _, row in tables["churn"][1]:
        row[2] = int(random.random() < 0.5)
    rows = [
        (0, [row[0], day(20 + n // 30 * 10 + delay), row[2]])
        for n, (_, row) in enumerate(tables["churn"][1])
    ]
    tables["letters"] = ["customer_id", "date", "is_farewell"], rows
    keys = "model=sage", "model.per_relation=true", "sampler.fanouts=1", "train.epochs=25"
    parts = run_for(*SMALL, *shop_keys(write(tmp_path, tables)), *keys, "model.dropout=0")
    list(parts.loop.epochs())
    _, test, decision = parts.loop.test()
    assert least <= parts.task.objective.score("roc_auc", test, decision) <= most


@pytest.mark.parametrize(
    "key",
    [
        "sampler=full",
        "sampler=cluster",
        "sampler=labor",
        "model=sign",
        "model.labels=true",
        "dataset.features=fastrp",
        "dataset.virtual_node=true",
    ],
)
def test_what_cannot_keep_to_the_times_is_refused(tmp_path, key):
    parts = run_for("dataset=files", *shop_keys(write(tmp_path, shop(orders=30))), key)
    with pytest.raises(UserError, match="cannot keep each example to what came before"):
        parts.data  # noqa: B018


def test_a_row_that_is_later_than_its_example_is_refused(tmp_path):
    tables = shop()
    tables["customers"][0].append("last_seen")
    for _, row in tables["customers"][1]:
        row.append(day(DAYS))
    keys = *SMALL, *shop_keys(write(tmp_path, tables))
    with pytest.raises(UserError, match=r"dataset.ignore=\[customers.last_seen\]"):
        run_for(*keys).stored  # noqa: B018
    assert run_for(*keys, "dataset.ignore=[customers.last_seen]").stored.graph.clock


def test_a_labelled_row_is_an_example_at_its_own_time(tmp_path):
    tables = shop()
    del tables["churn"]
    tables["orders"][0].append("fraud")
    for _, row in tables["orders"][1]:
        row.append(int(row[1][1:]) % 2)
    parts = run_for(
        *SMALL,
        f"dataset.path={write(tmp_path, tables)}",
        "dataset.label=fraud",
        "dataset.time=placed",
    )
    train = parts.data.train
    last = parts.sampler.batch(seeds_at(train.nodes, train.time), ops.Key.of(0)).blocks[-1]
    seen = parts.data.schema.types.of(last.ids[last.sources]).unique().tolist()
    assert [parts.data.schema.types.names[kind] for kind in seen] == ["customers"]


def test_a_table_of_examples_without_times_gives_the_nodes_their_labels(tmp_path):
    write_table(tmp_path / "edges.csv", ["source", "target"], [(n, n + 1) for n in range(40)])
    rows = [(n, "ab"[n % 2]) for n in range(39, 9, -1)]
    write_table(tmp_path / "known.csv", ["id", "label"], rows)
    data = run_for("dataset=files", f"dataset.path={tmp_path}", "dataset.examples=known.csv").stored
    ids = read_ids(data).to_pylist()
    assert data.graph.clock is None and len(data.train) + len(data.val) + len(data.test) == 30
    assert [int(ids[n]) % 2 for n in data.train.nodes] == data.train.labels.tolist()


def test_the_commands(cli, tmp_path):
    write(tmp_path / "shop", shop())
    assert (
        "key to customers: customer_id"
        in cli("inspect", "dataset=files", *shop_keys("shop")).stdout
    )
    assert cli.train("dataset=files", *shop_keys("shop"))["test"] > 0.9
    shutil.copytree(tmp_path / "shop", tmp_path / "newer")
    assert (
        "wrote 30 rows"
        in cli("predict", "run", "dataset.path=newer", "--time", "2020-02-01").stdout
    )
    done = cli("predict", "run", "--time", "soon", "-o", "p.csv")
    assert done.returncode == 1 and "must be a date" in done.stderr
    assert (
        "wrote 300 rows"
        in cli("predict", "run", "dataset.examples=churn.csv", "-o", "p.csv").stdout
    )


def test_the_next_message_is_ranked_above_the_baselines(cli, tmp_path):
    write(tmp_path / "mail", messages(count=2000))
    result = cli.train("task=link", "dataset=files", "dataset.path=mail")
    assert set(result["baselines"]) == {"popularity", "recency"}
    assert result["test"] > result["baselines"]["recency"] > 2 * result["baselines"]["popularity"]


def with_visits(folder, header, cell):
    tables = shop(orders=30)
    rows = [(0, [cell(n), f"c{n % 30}", n % 7]) for n in range(90)]
    tables["visits"] = [header, "customer_id", "pages"], rows
    return *SMALL, *shop_keys(write(folder, tables))


def test_a_log_that_begins_with_its_time_has_that_time_and_no_key(tmp_path):
    spec = run_for(*with_visits(tmp_path, "when", day)).stored.schema.spec
    assert spec["times"]["visits"] == ["when", "dates"]


@pytest.mark.parametrize(
    "cell",
    [
        lambda n: 1_577_836_800 + 86_400 * n,
        lambda n: 43_831 + n,
        lambda n: day(n, "%Y%m%d120000"),
        lambda n: day(n, "%Y-%m-%d 12:00:00 EST"),
        lambda n: day(n) if n % 3 == 0 else "",
    ],
)
def test_a_column_that_may_be_a_table_s_time_is_asked_about(tmp_path, cell):
    with pytest.raises(UserError, match=r"dataset.time=\[visits.created\]"):
        run_for(*with_visits(tmp_path, "created", cell)).stored  # noqa: B018


def test_an_example_with_an_hour_does_not_see_the_rest_of_its_day(tmp_path):
    def change(name, when, row):
        return [row[0], f"{row[1]} 09:00", row[2]] if name == "churn" else row

    data = run_for(*SMALL, *shop_keys(write(tmp_path, shop(), change))).stored
    orders = data.schema.types.nodes_of(data.schema.types.names.index("orders"))
    assert (data.graph.clock.nodes[orders.start : orders.stop] % 86_400 > 86_399).all()


def test_a_labelled_row_that_joins_two_others_is_an_event(tmp_path):
    tables = shop()
    del tables["churn"]
    data = run_for(*SMALL, f"dataset.path={write(tmp_path, tables)}", "dataset.label=count").stored
    assert data.train.time.max() < data.val.time.min()


def test_an_event_with_only_a_month_is_seen_once_that_is_over(tmp_path):
    data = run_for(*with_visits(tmp_path, "month", lambda n: day(n, "%Y-%m"))).stored
    first = data.schema.types.nodes_of(data.schema.types.names.index("visits")).start
    february = dt.datetime(2020, 2, 1, tzinfo=dt.UTC).timestamp()
    assert february - 1 < data.graph.clock.nodes[first] < february
