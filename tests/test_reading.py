"""A guess about a file is confirmed by its data, or asked about: never another dataset."""

import csv
import datetime
import io
import json
import tempfile
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.transforms import ToSparseTensor

from gnnscale.datasets.files import Files
from gnnscale.datasets.pyg import PyG
from gnnscale.errors import UserError
from gnnscale.store import prepared
from gnnscale.store.ids import read_ids
from gnnscale.tasks.objectives import Judged, objective_of

from support import adjacency_of, assert_close, labels_by_node

N = 120
RANDOM = np.random.default_rng(0)
LABELS = RANDOM.permutation(np.arange(N) % 3)
AMOUNTS = RANDOM.normal(50, 9, N).round(2)
PLANS = RANDOM.choice(["basic", "Zoë €", "pro"], N)
DAYS = [datetime.date(2020, 1, 1) + datetime.timedelta(int(d)) for d in RANDOM.integers(0, 900, N)]
PARTS = RANDOM.choice(["train", "val", "test"], N)
LINKS = [
    (a, int(b))
    for a in range(N)
    for b in RANDOM.choice(np.flatnonzero((LABELS[a] == LABELS) & (np.arange(N) != a)), 3, False)
]
LINKED = torch.zeros(N, N, dtype=torch.bool)
LINKED[[b for _, b in LINKS], [a for a, _ in LINKS]] = True


def text_of(rows, delimiter=",", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **dialect).writerows(rows)
    return out.getvalue()


def rows_of(columns):
    return [list(columns), *zip(*columns.values(), strict=True)]


def write(folder, links=LINKS, **changes):
    columns = {"id": range(N), "amount": AMOUNTS, "label": LABELS} | changes
    columns = {name: cells for name, cells in columns.items() if cells is not None}
    (folder / "nodes.csv").write_text(text_of(rows_of(columns)))
    (folder / "edges.csv").write_text(text_of([("source", "target"), *links]))
    return folder


def load(path, **options):
    """Whatever is read must be read alike from its saved spec, by `resume` and by `predict`."""
    source = Files(path=str(path), **{"directed": True} | options)
    data = prepared.load(source)
    for key in ("resumed", "trained_on"):
        with tempfile.TemporaryDirectory() as folder:
            again = replace(source, **{key: data.schema})
            prepared.write_store(again.read(), Path(folder), again)
            other = prepared.open_store(Path(folder))
            assert other.features.equal(data.features)
            assert other.schema.structure_checksum == data.schema.structure_checksum
            assert key == "trained_on" or other.schema.checksum == data.schema.checksum
    return data


def has_the_edges(data):
    return (adjacency_of(data.graph) > 0).equal(LINKED)


def has_the_split(data, parts=PARTS):
    found = [part.nodes.tolist() for part in (data.train, data.val, data.test)]
    return found == [np.flatnonzero(parts == name).tolist() for name in ("train", "val", "test")]


def kinds(data):
    return {each["name"]: each["kind"] for each in data.schema.spec["columns"]["node"]}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load(write(tmp_path_factory.mktemp("clean"), plan=PLANS, day=DAYS, split=PARTS))


SPELLINGS = {
    "number": [str, "{}.0".format, "{:.18e}".format, "{:05}".format, " {} ".format],
    "text": ["u{}".format, "U{}".format, " u{}".format],
}


@settings(max_examples=80)
@given(st.data())
def test_one_graph_in_many_forms_is_one_dataset_or_a_question(tmp_path_factory, clean, data):
    def draw(*choices):
        return data.draw(st.sampled_from(choices))

    kind = draw(*SPELLINGS)
    first = draw(0, 1, 7000)
    order = draw(np.arange(N), np.random.default_rng(1).permutation(N))
    own, source, target = (draw(*SPELLINGS[kind]) for _ in range(3))
    delimiter = draw(",", ";", "\t", "|")
    decimal = draw(".", ",")
    spelled = draw("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y", "%d-%b-%y")
    columns = {
        draw("id", "Node ID", "account", "userId"): [own(int(i) + first) for i in order],
        "amount": [str(amount).replace(".", decimal) for amount in AMOUNTS],
        "plan": PLANS,
        "day": [day.strftime(spelled) for day in DAYS],
        draw("label", "Class"): LABELS,
        draw("split", "fold", "Data Set"): PARTS,
    }
    columns = dict(data.draw(st.permutations(list(columns.items()))))
    ends = [(source(int(order[a]) + first), target(int(order[b]) + first)) for a, b in LINKS]
    edges = draw([("source", "target")], [("payer", "payee")], [], [(N, len(LINKS))]) + ends
    quoting = draw(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    title, end = draw("", "Export of Monday\n\n", "# made by hand\n"), draw("\n", "\r\n")
    encoding = draw("utf-8", "utf-8-sig", "utf-16", "cp1252")
    folder = tmp_path_factory.mktemp("forms")
    for name, rows in (("nodes", rows_of(columns)), ("edges", edges)):
        text = title + text_of(rows, delimiter, quoting=quoting, lineterminator=end)
        (folder / f"{name}.csv").write_bytes(text.encode(encoding))
    try:
        read = load(folder)
    except UserError as error:
        assert "Say which: dataset.id=" in str(error)
        return
    assert has_the_edges(read) and has_the_split(read)
    assert labels_by_node(read).tolist() == LABELS.tolist()
    assert_close(read.features, clean.features)


@pytest.mark.parametrize("first", [0, 1])
def test_rows_with_no_id_count_as_the_edges_do(tmp_path, first):
    assert has_the_edges(load(write(tmp_path, np.add(LINKS, first), id=None)))


def test_ids_that_fit_two_ways_are_asked_about(tmp_path):
    order = RANDOM.permutation(N)
    noise = RANDOM.permutation(LABELS)
    write(tmp_path, order[np.array(LINKS)], id=None, label=noise, account=order)
    with pytest.raises(UserError, match=r"dataset.id=account or dataset.id=rows_from_0"):
        load(tmp_path)
    assert has_the_edges(load(tmp_path, id="account"))


def test_null_and_empty_ends_are_skipped_and_counted(tmp_path):
    data = load(write(tmp_path, [*LINKS, (1, "NULL"), ("\\N", 2), (3, ""), ("Total", "")]))
    notes = "\n".join(data.schema.notes)
    assert has_the_edges(data)
    assert "2 edges with an end such as NULL" in notes and "2 rows with an empty end" in notes
    named = write(tmp_path, [(0, "NULL")], id=[*range(N - 1), "NULL"])
    assert adjacency_of(load(named).graph).nonzero().tolist() == [[N - 1, 0]]


def test_nodes_with_no_row_are_kept_or_dropped(tmp_path):
    write(tmp_path, [*LINKS, (0, "new")])
    assert load(tmp_path).graph.nodes == N + 1
    assert has_the_edges(load(tmp_path, unlisted="drop"))


def test_users_and_items_are_not_merged(tmp_path):
    write(tmp_path, id=None, user_id=range(N))
    rows = [("user_id", "item_id"), *((a, b % 30) for a, b in LINKS)]
    (tmp_path / "edges.csv").write_text(text_of(rows))
    with pytest.raises(UserError, match=r"dataset.bipartite=true"):
        load(tmp_path)
    types = load(tmp_path, bipartite=True).graph.types
    assert dict(zip(types.names, np.diff(types.starts), strict=True)) == {"user": N, "item": 30}
    (tmp_path / "edges.csv").write_text(text_of([("user_id", "friend_id"), *LINKS]))
    assert has_the_edges(load(tmp_path))


def neighbours(node):
    return [b for a, b in LINKS if a == node]


@pytest.mark.parametrize(
    "line",
    [
        lambda a, bs: " ".join(map(str, [a, *bs, *bs[: a % 3]])),
        lambda a, bs: f"{a}: {', '.join(map(str, [*bs, *bs[: a % 3]]))}",
        lambda a, bs: f"{a}\t{','.join(map(str, bs))}",
        lambda a, bs: f'{a},"{bs}"',
    ],
)
def test_adjacency_lists(tmp_path, line):
    write(tmp_path)
    (tmp_path / "edges.csv").write_text("\n".join(line(a, neighbours(a)) for a in range(N)))
    assert has_the_edges(load(tmp_path))


def test_equally_long_adjacency_lists_are_asked_about(tmp_path):
    write(tmp_path)
    (tmp_path / "edges.csv").write_text(text_of([a, *neighbours(a)] for a in range(N)))
    with pytest.raises(UserError, match=r"dataset.adjacency"):
        load(tmp_path)
    assert has_the_edges(load(tmp_path, adjacency=True))


def test_every_file_is_read_or_named(tmp_path):
    write(tmp_path, LINKS[:200], label=None)
    (tmp_path / "labels.csv").write_text(text_of([("id", "label"), *list(enumerate(LABELS))[::-1]]))
    (tmp_path / "prices.csv").write_text("fruit,price\napple,3\npear,4\n")
    (tmp_path / "plot.png").touch()
    (tmp_path / "more.csv").write_text(text_of([("source", "target"), *LINKS[200:]]))
    with pytest.raises(UserError, match=r"more.csv links the same nodes"):
        load(tmp_path)
    data = load(tmp_path, edges=[str(tmp_path / name) for name in ("edges.csv", "more.csv")])
    assert has_the_edges(data) and labels_by_node(data).tolist() == LABELS.tolist()
    assert all(f"not read: {name}" in str(data.schema.notes) for name in ("prices", "plot"))


def masks():
    return {f"{part}_mask": part == PARTS for part in ("train", "val", "test")}


def lists(ids):
    return {part: ids[part == PARTS].tolist() for part in ("train", "val", "test")}


SPLIT_FILES = {
    "masks": lambda folder, ids: np.savez(
        folder / "split.npz", **{name: mask[ids.argsort()] for name, mask in masks().items()}
    ),
    "json": lambda folder, ids: (folder / "split.json").write_text(json.dumps(lists(ids))),
    "table": lambda folder, ids: (folder / "split.csv").write_text(
        text_of([("id", "part"), *sorted(zip(ids, PARTS, strict=True))])
    ),
    "a file each": lambda folder, ids: [
        (folder / f"{part}.txt").write_text("\n".join(map(str, each)))
        for part, each in lists(ids).items()
    ],
}


@pytest.mark.parametrize("form", SPLIT_FILES)
def test_a_split_in_its_own_file_follows_the_ids(tmp_path, form):
    ids = np.random.default_rng(2).permutation(N)
    SPLIT_FILES[form](write(tmp_path, id=ids), ids)
    data = load(tmp_path)
    assert has_the_split(data) and list(kinds(data)) == ["amount"]


def test_a_split_in_flags_or_drawn(tmp_path):
    flags = {f"is{part.title()}": part == PARTS for part in ("train", "val", "test")}
    assert has_the_split(load(write(tmp_path, **flags)))
    data = load(write(tmp_path, travel=RANDOM.choice(["train", "car"], N)))
    assert "travel" in kinds(data) and "the split is drawn" in str(data.schema.notes)


@pytest.mark.parametrize(
    ("label", "kind"),
    [
        (np.arange(N) % 40 + 1, "classes"),
        (np.array([100, 250, 9000])[LABELS], "classes"),
        (np.arange(N) % 40 + 18, "regression"),
        ((np.arange(N) % 25) ** 2, "regression"),
    ],
)
def test_whole_numbers_are_codes_or_amounts(tmp_path, label, kind):
    assert load(write(tmp_path, label=label)).schema.label_kind == kind


def test_minus_one_beside_zero_and_one(tmp_path):
    write(tmp_path, label=LABELS - 1)
    with pytest.raises(UserError, match=r"dataset.minus_one"):
        load(tmp_path)
    assert load(tmp_path, minus_one="class").schema.classes == ["-1", "0", "1"]
    assert labels_by_node(load(tmp_path, minus_one="unknown")).tolist() == (LABELS - 1).tolist()


@pytest.mark.parametrize(
    ("label", "columns"),
    [
        (LABELS, {"copy": np.array(["x", "y", "z"])[LABELS]}),
        (LABELS, {"copy": np.where(PARTS == "test", "", 7 - LABELS)}),
        (np.r_[3, LABELS[1:]], {"copy": np.r_[3, LABELS[1:]] + 5}),
        (LABELS, {"copy": [str(row) for row in np.eye(3, dtype=int)[LABELS].tolist()]}),
        (TAGS := np.array(["a|b", "b|c", "c"])[LABELS], {"copy": TAGS}),
        (LABELS, {"copy": LABELS == 0, "other": LABELS == 1}),
        (AMOUNTS**2, {"amount": None, "copy": np.log(AMOUNTS)}),
    ],
)
def test_a_copy_of_the_label_stops_the_run(tmp_path, label, columns):
    write(tmp_path, label=label, **columns)
    with pytest.raises(UserError, match=r"copy.* gives the label away"):
        load(tmp_path)
    assert "copy" in kinds(load(tmp_path, keep=["copy", "other"]))


def test_a_number_that_predicts_the_label_is_no_copy(tmp_path):
    assert "score" in kinds(load(write(tmp_path, score=LABELS + AMOUNTS / 1000)))
    np.save(tmp_path / "extra.npy", np.eye(3)[LABELS])
    with pytest.raises(UserError, match=r"extra.npy gives the label away"):
        load(tmp_path)


def test_partial_labels_count_where_they_are_known(tmp_path):
    y = np.array([[1, np.nan], [0, 1], [1, 1], [np.nan, 0]] * 30)
    for values, metric in ((y, "micro_f1"), (y * 2.5, "r2")):
        np.savez(tmp_path / "g.npz", x=AMOUNTS, y=values, edge_index=np.transpose(LINKS))
        data = load(tmp_path / "g.npz")
        objective, labels = objective_of(data.schema), data.train.labels
        right = torch.tensor(values)[data.train.nodes].float()
        if metric == "r2":
            right = (right - right.nanmean(0)) / torch.tensor(data.schema.label_scale[2:])
        else:
            right = 60 * right - 30
        outputs = right.nan_to_num(99)  # wrong wherever the label is unknown
        assert len(data.train) + len(data.val) + len(data.test) == N
        assert objective.losses(outputs, labels).max() < 1e-6
        assert objective.scores(Judged(outputs, labels, 0))[metric] == pytest.approx(1)


def test_each_columns_kind(tmp_path):
    sets = [str(sorted(RANDOM.choice(40, 4, False).tolist())) for _ in range(N)]
    columns = {
        "income": RANDOM.integers(10_000, 200_000, N),
        "storeId": RANDOM.integers(0, 6, N),
        "day": DAYS,
        "tags": ["|".join(RANDOM.choice(list("abcdef"), 2, False)) for _ in range(N)],
        "owned": sets,
        "body": [" ".join(RANDOM.choice(["red", "wine", "old", "pear"], 7)) for _ in range(N)],
        "mail": [f"m{i}@example.org" for i in range(N)],
        "row": range(500, 500 + N),
    }
    assert kinds(load(write(tmp_path, **columns))) == {
        "amount": "number",
        "income": "number",
        "storeId": "category",
        "day": "date",
        "tags": "tags",
        "owned": "tags",
        "body": "text",
    }


def test_a_skewed_amount_is_read_as_its_logarithm(tmp_path):
    logs = RANDOM.normal(5, 2.5, N)
    features = load(write(tmp_path, amount=np.exp(logs))).features
    assert np.corrcoef(features[:, 0], logs)[0, 1] > 0.98


def test_dates_and_numbers_that_read_two_ways_are_asked_about(tmp_path):
    days = [datetime.date(2021, 1 + i % 12, 1 + i % 7) for i in range(N)]
    expected = load(write(tmp_path, day=days)).features
    write(tmp_path, day=[day.strftime("%d/%m/%Y") for day in days])
    with pytest.raises(UserError, match=r"dataset.dates=day_first"):
        load(tmp_path)
    assert_close(load(tmp_path, dates="day_first").features, expected)
    rows = rows_of({"id": range(N), "size": [f"{1 + i}.250" for i in range(N)], "label": LABELS})
    (tmp_path / "nodes.csv").write_text(text_of(rows, ";"))
    with pytest.raises(UserError, match=r"dataset.decimal"):
        load(tmp_path)


def test_no_row_is_lost_to_a_quote_a_hash_or_its_length(tmp_path):
    notes = ["# Heading", "one, two\nthree, four, five", "x" * 400_000, *["plain"] * (N - 3)]
    columns = {"note": notes, "id": range(N), "label": LABELS}
    write(tmp_path)
    (tmp_path / "nodes.csv").write_text(text_of(rows_of(columns)))
    assert labels_by_node(load(tmp_path)).tolist() == LABELS.tolist()
    notes[:10] = ["a", '"5 inch', *["b"] * 7, '6"']
    (tmp_path / "nodes.csv").write_text("\n".join(",".join(map(str, r)) for r in rows_of(columns)))
    with pytest.raises(UserError, match=r"dataset.quotes=false"):
        load(tmp_path)
    assert labels_by_node(load(tmp_path, quotes=False)).tolist() == LABELS.tolist()


def test_a_workbook(tmp_path, clean):
    columns = {"id": range(N), "amount": AMOUNTS.tolist(), "plan": PLANS.tolist(), "day": DAYS}
    columns |= {"label": LABELS.tolist(), "split": PARTS.tolist()}
    book = openpyxl.Workbook()
    for name, rows in (("Nodes", rows_of(columns)), ("Edges", [("from", "to"), *LINKS])):
        sheet = book.create_sheet(name)
        for row in [["A title"], [], *rows]:
            sheet.append(row)
    book.save(tmp_path / "graph.xlsx")
    for path in (tmp_path, tmp_path / "graph.xlsx"):
        assert has_the_edges(load(path))
        assert_close(load(path).features, clean.features)


def test_partitioned_parquet_with_uuids_and_timestamps(tmp_path):
    ids = [uuid.UUID(int=i + 1) for i in range(N)]
    moments = [datetime.datetime.combine(day, datetime.time(9), datetime.UTC) for day in DAYS]
    keys = pa.array([each.bytes for each in ids], pa.binary(16))
    nodes = pa.table({"id": keys, "seen": moments, "label": LABELS})
    parquet.write_to_dataset(nodes, tmp_path / "nodes.parquet", partition_cols=["label"])
    (tmp_path / "edges.csv").write_text(text_of((ids[a], ids[b]) for a, b in LINKS))
    data = load(tmp_path)
    order = [ids.index(uuid.UUID(text)) for text in read_ids(data).to_pylist()]
    assert (adjacency_of(data.graph) > 0).equal(LINKED[order][:, order])
    assert labels_by_node(data).tolist() == LABELS[order].tolist()
    assert kinds(data) == {"seen": "date"}


def test_forms_of_arrays(tmp_path):
    x = RANDOM.normal(size=(N, 3)).astype(np.float32)
    matrix = scipy.sparse.csr_array(LINKED.T.float().numpy())
    parts = {f"adj_matrix.{part}": getattr(matrix, part) for part in ("data", "indices", "indptr")}
    np.savez(tmp_path / "a.npz", **parts, attr_matrix=x, labels=LABELS, **lists(np.arange(N)))
    scipy.io.savemat(tmp_path / "b.mat", {"Network": matrix, "X": x, "Label": LABELS, **masks()})
    tensors = {name: torch.tensor(mask) for name, mask in masks().items()}
    graph = Data(torch.tensor(x), torch.tensor(LINKS).T, y=torch.tensor(LABELS), **tensors)
    torch.save(ToSparseTensor(layout=torch.sparse_csr)(graph), tmp_path / "c.pt")
    (tmp_path / "d" / "raw").mkdir(parents=True)
    edges = np.transpose(LINKS)
    np.savez(tmp_path / "d/raw/data.npz", edge_index=edges, node_feat=x, num_nodes_list=[N])
    np.savez(tmp_path / "d/raw/node-label.npz", node_label=LABELS[:, None].astype(float))
    (tmp_path / "d/split/time").mkdir(parents=True)
    for part, nodes in lists(np.arange(N)).items():
        np.savetxt(tmp_path / f"d/split/time/{part.replace('val', 'valid')}.csv.gz", nodes, "%d")

    class Benchmark(InMemoryDataset):
        def __init__(self):
            super().__init__()
            self.data, self.slices = self.collate([Data(graph.x, graph.edge_index, y=graph.y)])

        def get_idx_split(self):
            return {part: torch.tensor(nodes) for part, nodes in lists(np.arange(N)).items()}

    made = prepared.load(PyG(target="Benchmark", arguments={}, made=Benchmark, directed=True))
    for data in (made, *map(load, sorted(tmp_path.iterdir()))):
        assert has_the_edges(data) and has_the_split(data)
        assert labels_by_node(data).tolist() == LABELS.tolist()
        assert_close(data.features, torch.tensor(x))


def test_one_of_several_splits_and_wide_scales(tmp_path):
    several = {name: np.c_[np.roll(mask, 1), mask] for name, mask in masks().items()}
    x = np.c_[AMOUNTS * 1000, LABELS + AMOUNTS / 50]
    np.savez(tmp_path / "g.npz", x=x, y=LABELS, edge_index=np.transpose(LINKS), **several)
    assert "split 0 of 2" in str(load(tmp_path).schema.notes)
    data = load(tmp_path, split="1")
    assert has_the_split(data)
    assert_close(data.features[data.train.nodes].std(0, correction=0), torch.ones(2))


def test_an_unsupported_file_is_told_so(tmp_path):
    (tmp_path / "graph.graphml").write_text("<graphml/>")
    for path in (tmp_path, tmp_path / "graph.graphml"):
        with pytest.raises(UserError, match="supported"):
            load(path)


def test_a_newer_export_is_read_by_the_runs_spec(cli):
    old, new = cli.folder / "old", cli.folder / "new"
    for folder in (old, new):
        folder.mkdir()
        write(folder, plan=PLANS)
    (old / "edges.csv").write_text(text_of([("payer", "payee"), *LINKS]))
    (new / "edges.csv").write_text(text_of([("payee", "payer"), *(link[::-1] for link in LINKS)]))
    cli.train("dataset=files", "dataset.path=old", "dataset.directed=true", "train.epochs=3")

    def predict(path, *more):
        done = cli("predict", "run", f"dataset.path={path}", *more, "-o", "out.csv")
        return done.stderr or (cli.folder / "out.csv").read_text()

    assert predict("new") == predict("old")
    write(new, plan=PLANS, amount=AMOUNTS * 100)
    assert "'amount' is typically" in predict("new")
    assert predict("new", "dataset.accept_changes=true").count("\n") == N + 1
    write(new, plan=[""] * N)
    assert "'plan' is nearly all missing" in predict("new")
    write(new, LINKS[:3], plan=PLANS)
    assert "edges a node" in predict("new")
    write(new, [], plan=PLANS)
    assert predict("new").count("\n") == N + 1


def test_a_run_may_live_in_its_graphs_folder(cli):
    write(cli.folder)
    assert not cli("dataset=files", "dataset.path=.", "train.epochs=1", "hydra.run.dir=.").stderr
    assert not cli("predict", ".", "-o", "scores.csv").stderr
    assert not cli("resume", ".", "train.epochs=2").stderr


@pytest.mark.parametrize(
    ("path", "options", "nodes", "edges", "classes"),
    [
        ("german_credit", {"label": "GoodCustomer"}, 1000, 21_742, 2),
        ("blogcatalog", {}, 10_312, 333_983, 39),
        ("seal/Yeast.mat", {}, 2375, 11_693, 0),
        ("citeseer_m10", {"unlisted": "drop", "features": "random"}, 10_310, None, 10),
    ],
)
def test_public_files_load_as_they_come(public_data, path, options, nodes, edges, classes):
    data = load(public_data / path, directed=False, **options)
    assert (data.graph.nodes, len(data.schema.classes)) == (nodes, classes)
    if edges:
        assert data.graph.edges == 2 * edges
    else:
        assert data.schema.notes[-1].startswith("5,923 edges read")


def indexed(rows):
    """As a data frame saves them by default."""
    return [["", *rows[0]], *([number, *row] for number, row in enumerate(rows[1:]))]


def test_a_data_frames_index_is_neither_an_end_nor_a_key(tmp_path):
    write(tmp_path, id=range(1, N + 1), label=None)
    (tmp_path / "edges.csv").write_text(text_of(indexed([(0, 1), *np.add(LINKS, 1)])))
    (tmp_path / "labels.csv").write_text(text_of(indexed(rows_of({"label": LABELS}))))
    with pytest.raises(UserError, match=r"labels.csv: no column holds the nodes' ids"):
        load(tmp_path)
    rows = rows_of({"user": range(N, 0, -1), "label": LABELS[::-1]})
    (tmp_path / "labels.csv").write_text(text_of(indexed(rows)))
    data = load(tmp_path)
    assert has_the_edges(data) and labels_by_node(data).tolist() == LABELS.tolist()


def test_a_matrix_is_no_edge_table(tmp_path):
    write(tmp_path)
    for matrix in (LINKED.int().tolist(), np.transpose(LINKS)):
        (tmp_path / "edges.csv").write_text(text_of(matrix))
        with pytest.raises(UserError, match="as a matrix would"):
            load(tmp_path)


@pytest.mark.parametrize("has_node_table", [True, False])
def test_tables_for_each_part_give_the_split_and_their_columns(tmp_path, has_node_table):
    write(tmp_path, label=None)
    if not has_node_table:
        (tmp_path / "nodes.csv").unlink()
    for part, ids in lists(np.arange(N)).items():
        (tmp_path / f"{part}.csv").write_text(text_of(rows_of({"id": ids, "label": LABELS[ids]})))
    data = load(tmp_path)
    order = np.array(read_ids(data).to_pylist(), int)
    assert has_the_split(data, PARTS[order])
    assert labels_by_node(data).tolist() == LABELS[order].tolist()


def test_merged_cells_and_repeated_headers(tmp_path):
    write(tmp_path, [*LINKS[:9], ("source", "target"), *LINKS[9:]])
    assert has_the_edges(load(tmp_path))
    (tmp_path / "edges.csv").unlink()
    book = openpyxl.Workbook()
    for row in [("from", "to"), *LINKS]:
        book.active.append(row)
    for top in range(2, len(LINKS), 3):
        book.active.merge_cells(f"A{top}:A{top + 2}")
    book.save(tmp_path / "edges.xlsx")
    assert has_the_edges(load(tmp_path))


def test_a_spare_table_never_fills_in_labels(tmp_path):
    write(tmp_path, label=np.where(PARTS == "test", "", LABELS))
    (tmp_path / "sample.csv").write_text(text_of(rows_of({"id": range(N), "label": LABELS})))
    with pytest.raises(UserError, match=r"sample.csv: column 'label'"):
        load(tmp_path)


def test_numbered_flags_are_several_splits(tmp_path):
    flags = {
        f"{name}_{n}": np.roll(mask, 1 - n) for name, mask in masks().items() for n in range(2)
    }
    data = load(write(tmp_path, **flags), split="1")
    assert has_the_split(data) and list(kinds(data)) == ["amount"]


def test_matlab_counts_from_one(tmp_path):
    content = {"edges": np.add(LINKS, 1), "label": LABELS, **lists(np.arange(N) + 1)}
    scipy.io.savemat(tmp_path / "g.mat", content)
    data = load(tmp_path)
    assert has_the_edges(data) and has_the_split(data)


@pytest.mark.parametrize("scale", [1, 2.5])
def test_arrays_that_are_stored_by_column_keep_their_rows(tmp_path, scale):
    """As MATLAB and pandas hold them."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(N, 3)), scale * rng.integers(2, size=(N, 4))
    arrays = {"x": x, "y": y, "edge_index": np.transpose(LINKS)}
    np.savez(tmp_path / "g.npz", **{name: np.asfortranarray(each) for name, each in arrays.items()})
    data = load(tmp_path / "g.npz")
    assert np.array_equal(data.train.labels, y[data.train.nodes])
    assert np.allclose(data.features, x)
