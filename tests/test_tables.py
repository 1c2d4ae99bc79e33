"""Graphs given as tables, and the other forms of dataset=files."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from torch_geometric.data import Data, HeteroData

from gnnscale.datasets.files import Files
from gnnscale.errors import UserError
from gnnscale.store import prepared
from gnnscale.store.ids import IdIndex, read_ids

from support import adjacency_of, assert_close, labels_by_node, loaded

NODES = """\
id,age,plan,label,split
007,10.5,basic,cat,train
Zoë,20.5,pro,dog,train
"a,b",,basic,dog,train
-4,1000.25,new,cat,val
3000000000,15.5,,dog,test
7,15.5,pro,,
"""
EDGES = 'source,target,weight\n007,Zoë,2\nZoë,007,4\n"a,b",-4,0.5\n3000000000,7,1\n7,7,1\n'


def write(folder, nodes=NODES, edges=EDGES, ending="csv", encode=str.encode):
    for name, text in (("nodes", nodes), ("edges", edges)):
        if text is not None:
            (folder / f"{name}.{ending}").write_bytes(encode(text))
    return str(folder)


def read(folder, nodes=NODES, edges=EDGES, **options):
    return prepared.load(Files(path=write(folder, nodes, edges), **options))


def assert_is_the_sample(data):
    assert read_ids(data).to_pylist() == ["007", "Zoë", "a,b", "-4", "3000000000", "7"]
    # age by the training rows' mean and deviation; whether it is missing; basic; pro
    expected = [
        [-1, 0, 1, 0],
        [1, 0, 0, 1],
        [0, 1, 1, 0],
        [196.95, 0, 0, 0],
        [0, 0, 0, 0],
        [0, 0, 0, 1],
    ]
    assert_close(data.features, torch.tensor(expected))
    assert [name.lower() for name in data.schema.classes] == ["cat", "dog"]
    assert labels_by_node(data).tolist() == [0, 1, 1, 0, 1, -1]
    assert [part.nodes.tolist() for part in (data.train, data.val, data.test)] == [
        [0, 1, 2],
        [3],
        [4],
    ]
    assert (data.graph.indices.tolist(), data.graph.weight.tolist()) == (
        [1, 0, 3, 2, 5, 4],
        [3, 3, 0.5, 0.5, 1, 1],
    )


def rewritten(text, delimiter=",", cell=str, **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **dialect).writerows(
        [*map(cell, row)] for row in csv.reader(io.StringIO(text))
    )
    return out.getvalue()


SAVED_AS = {
    "clean": lambda text: text,
    "tabs": lambda text: rewritten(text, "\t"),
    "pipes and quotes": lambda text: rewritten(text, "|", quoting=csv.QUOTE_ALL),
    "spaces": lambda text: rewritten(text, " ", quoting=csv.QUOTE_ALL),
    "decimal commas": lambda text: rewritten(
        text, ";", lambda cell: cell.replace(".", ",").replace("1000,", "1.000,")
    ),
    "thousands": lambda text: rewritten(text, ",", lambda cell: cell.replace("1000.", "1,000.")),
    "padded": lambda text: rewritten(text, ",", lambda cell: f" {cell} "),
    "bare CR": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Exported on Monday\n\n" + text,
    "padded title": lambda text: "Export" + "," * text.splitlines()[0].count(",") + "\n" + text,
    "sep line": lambda text: "sep=;\n" + rewritten(text, ";"),
    "empty rows": lambda text: text.replace("\n", "\n\n  \n,,\n"),
    "empty column": lambda text: text.replace("\n", ",\n"),
    "capitals": lambda text: (
        text.replace("id,", "Node ID,")
        .replace("source,target", "SRC,Dst")
        .replace("basic,dog,train", "BASIC,Dog,Train")
    ),
    "NA": lambda text: text.replace(",,", ",NA,"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, form):
    assert_is_the_sample(read(tmp_path, SAVED_AS[form](NODES), SAVED_AS[form](EDGES)))


@pytest.mark.parametrize(
    ("ending", "encode"),
    [
        *(
            ("csv", lambda text, name=name: text.encode(name))
            for name in ("utf-8-sig", "utf-16", "cp1252")
        ),
        *(
            (f"csv.{end}", lambda text, kind=kind: kind.compress(text.encode()))
            for end, kind in (("gz", gzip), ("bz2", bz2), ("xz", lzma))
        ),
    ],
)
def test_encodings_and_compression(tmp_path, ending, encode):
    assert_is_the_sample(prepared.load(Files(path=write(tmp_path, ending=ending, encode=encode))))


def test_a_total_row_and_decomposed_accents_change_nothing(tmp_path):
    assert_is_the_sample(
        read(tmp_path, NODES + "Total,1062.25,,,\n", unicodedata.normalize("NFD", EDGES))
    )


def test_parquet(tmp_path):
    texts = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(["id", "source", "target"], pa.string()),
        strings_can_be_null=True,
    )
    for name, text in (("nodes", NODES), ("edges", EDGES)):
        parquet.write_table(
            pyarrow.csv.read_csv(io.BytesIO(text.encode()), convert_options=texts),
            tmp_path / f"{name}.parquet",
        )
    assert_is_the_sample(prepared.load(Files(path=str(tmp_path))))


@pytest.mark.parametrize("header", ["", "follower followed\n", "# a comment\n"])
def test_an_edge_table_of_two_columns_needs_no_names(tmp_path, header):
    data = read(tmp_path, edges=f"{header}007   Zoë\n Zoë 7\n", directed=True)
    assert adjacency_of(data.graph).nonzero().tolist() == [[1, 0], [5, 1]]
    assert data.graph.nodes == 6


def many_rows(**columns):
    rows = [
        ["id", *columns],
        *([f"n{i}", *(make(i) for make in columns.values())] for i in range(60)),
    ]
    return "".join(",".join(map(str, row)) + "\n" for row in rows), "from,to\nn0,n1\n"


def test_identifiers_labels_and_splits_never_become_features(tmp_path):
    columns = {
        "account": lambda i: 9000 + 7 * i,
        "name": lambda i: f"user {i}",
        "train_mask": lambda i: int(i < 40),
        "test_mask": lambda i: int(i >= 40),
    }
    tables = many_rows(
        **columns, size=lambda i: i % 5, score=lambda i: i / 7, label=lambda i: i % 2
    )
    data = read(tmp_path, *tables)
    assert [column["name"] for column in data.schema.spec["columns"]["node"]] == [
        "size",
        "score",
    ]
    assert (len(data.train), len(data.val), len(data.test)) == (32, 8, 20)
    assert read(tmp_path, *tables, numeric=["account"], ignore=["size"]).features.shape[1] == 2


@pytest.mark.parametrize(
    ("label", "task", "classes"),
    [
        (lambda i: [-1, 1][i % 2], "classes", ["-1", "1"]),
        (lambda i: ["10", "9", "9.0"][i % 3], "classes", ["9", "10"]),
        (lambda i: ["a;b", "b", "c|a"][i % 3], "multilabel", ["a", "b", "c"]),
        (lambda i: ['"a,b"', "b", "a"][i % 3], "multilabel", ["a", "b"]),
        (
            lambda i: ['"Paris, France"', '"Paris, Texas"'][i % 2],
            "classes",
            ["Paris, France", "Paris, Texas"],
        ),
        (lambda i: ["R&amp;D", "Sales"][i % 2], "classes", ["R&amp;D", "Sales"]),
        (lambda i: ['"[1, 0, 0]"', '"[0, 0, 1]"'][i % 2], "classes", ["0", "2"]),
        (lambda i: ['"[1, 1, 0]"', '"[0, 0, 1]"'][i % 2], "multilabel", ["0", "1", "2"]),
        (lambda i: i / 8, "regression", ["label"]),
        (lambda i: 1000 + 13 * i, "regression", ["label"]),
    ],
)
def test_the_task_follows_the_labels(tmp_path, label, task, classes):
    data = read(tmp_path, *many_rows(label=label))
    assert (data.schema.label_kind, data.schema.classes) == (task, classes)


def test_nodes_that_only_edges_name_stay_unlabelled(tmp_path):
    data = read(tmp_path, edges=EDGES + "7,stranger,1\n")
    assert read_ids(data)[6].as_py() == "stranger"
    assert data.features[6].tolist() == [0, 1, 0, 0]
    assert 6 not in torch.cat([data.train.nodes, data.val.nodes, data.test.nodes])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": "kind"}, "nodes.csv has no column 'kind'.*id, age, plan"),
        ({"nodes": NODES + "8,1\n"}, "nodes.csv: row 8 has 2 cells"),
        ({"edges": EDGES + "7,007,1,9\n"}, "edges.csv: row 7 has 4 cells"),
        ({"nodes": NODES.replace("20.5", "inf")}, "'age' has 'inf' in data row 2"),
        ({"nodes": NODES.replace("20.5", "twenty")}, "'age' has 'twenty' in data row 2"),
        ({"nodes": NODES + "Zoë,1,pro,cat,train\n"}, "'Zoë' in data row 7, as does row 2"),
        ({"nodes": NODES + ",1,pro,cat,train\n"}, "every node needs an id"),
        ({"nodes": NODES.replace("dog", "cat")}, "1 distinct"),
        ({"nodes": NODES.replace("val", "maybe")}, "'split' has 'maybe' in data row 4"),
        ({"nodes": ""}, "nodes.csv is empty"),
        ({"edges": "source,target\n"}, "edges.csv has no rows"),
        ({"edges": EDGES.replace("0.5", "-1")}, "'weight' has '-1' in data row 3"),
        ({"edges": "a,b,c\n7,007,1\n"}, "dataset.source"),
        ({"edges": "source,target\nx,y\nz,7\n"}, "dataset.id"),
        (
            dict(
                zip(
                    ["nodes", "edges"],
                    many_rows(n=lambda i: i or '"1,234"', label=lambda i: i % 2),
                    strict=True,
                )
            ),
            "dataset.decimal",
        ),
        ({"nodes": NODES.replace("cat,val", 'cat,"val')}, "never closed"),
        ({"edges": EDGES + "07,Zoë,1\n"}, "'07', which may be either of two ids"),
        ({"ignore": ["colour"]}, "no column 'colour'"),
    ],
)
def test_bad_input_names_the_place_and_the_fix(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, **changes)


def test_features_from_an_npy_file(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(10))
    labels = "label\n" + "a\nb\n" * 5
    assert_close(read(tmp_path, labels, "0 1\n1 9\n").features, torch.eye(10))
    for index in (11, -1):
        with pytest.raises(UserError, match=f"data row 2 names '{index}'"):
            read(tmp_path, labels, f"0 1\n1 {index}\n")


@given(st.lists(st.lists(st.text("ab0 é", max_size=12), max_size=30), max_size=5))
def test_ids_are_numbered_as_a_dictionary_would(batches):
    index, numbers = IdIndex(), {}
    for texts in batches:
        expected = [numbers.setdefault(text, len(numbers)) for text in texts]
        assert index.add(pa.array(["", *texts], pa.string())[1:]).tolist() == expected
    assert index.ids().to_pylist() == list(numbers)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 260), st.integers(0, 9), st.text(',;\t "\n#.-e[]|1a\0é', max_size=3)
        ),
        min_size=1,
        max_size=4,
    )
)
def test_a_mangled_table_is_read_or_refused_and_never_crashes(tmp_path_factory, edits):
    text = NODES + "\f" + EDGES
    for at, length, insert in edits:
        text = text[:at] + insert + text[at + length :]
    try:
        data = read(tmp_path_factory.mktemp("mangled"), *text.partition("\f")[::2])
    except UserError as error:
        assert ".csv" in str(error)
    else:
        assert data.features.isfinite().all()


def write_typed(folder, cast="actor_id,movie_id\np0,m0\np1,m0\np1,m1\n"):
    (folder / "movies.csv").write_text(
        "id,length,genre\n" + "".join(f"m{i},{90 + i % 3},{'ab'[i % 2]}\n" for i in range(10))
    )
    (folder / "actor.csv").write_text("id\np0\np1\n")
    (folder / "actor__stars_in__movie.csv").write_text(cast)
    (folder / "movie__in__city.csv").write_text("source,target\nm3,Oslo\n")
    return Files(path=str(folder), label="genre")


def test_typed_tables(tmp_path):
    data = prepared.load(write_typed(tmp_path))
    types = data.graph.types
    assert (types.names, types.starts, types.widths) == (
        ["actor", "city", "movie"],
        [0, 2, 3, 13],
        [0, 0, 1],
    )
    assert [relation.name for relation in types.relations] == [
        "stars_in",
        "rev_stars_in",
        "in",
        "rev_in",
    ]
    assert adjacency_of(data.graph).triu().nonzero().tolist() == [[0, 3], [1, 3], [1, 4], [2, 6]]
    assert labels_by_node(data)[3:].tolist() == [0, 1] * 5
    assert data.train.nodes.min() >= 3


def test_an_edge_whose_ends_have_the_wrong_types_is_named(tmp_path):
    with pytest.raises(
        UserError, match=r"stars_in__movie.csv: data row 2 names 'm1' as a.* actor.*movie"
    ):
        prepared.load(write_typed(tmp_path, "source,target\np0,m0\nm1,p1\n"))


def test_saved_pyg_objects(tmp_path):
    edges, y = torch.tensor([[0, 1], [1, 2]]), torch.arange(10) % 2
    torch.save(Data(torch.eye(10), edges, y=y), tmp_path / "plain.pt")
    assert prepared.load(Files(path=str(tmp_path / "plain.pt"))).graph.edges == 4
    typed = HeteroData({"a": {"x": torch.eye(10), "y": y}, "b": {"num_nodes": 3}})
    (
        typed["a", "to", "b"].edge_index,
        typed["b", "back", "a"].edge_index,
        typed["b", "also", "a"].edge_index,
    ) = edges, edges.flip(0), edges
    torch.save(typed, tmp_path / "typed.pt")
    types = prepared.load(Files(path=str(tmp_path / "typed.pt"))).graph.types
    assert ([relation.name for relation in types.relations], types.widths) == (
        ["to", "back", "also", "rev_also"],
        [10, 0],
    )
    torch.save(Data(x=Path("code")), tmp_path / "code.pt")
    with pytest.raises(UserError, match="not run as code"):
        prepared.load(Files(path=str(tmp_path / "code.pt")))


def test_a_pyg_dataset_by_name():
    for group in ("pyg", "files"):
        data = loaded(
            f"dataset={group}",
            "dataset._target_=torch_geometric.datasets.FakeDataset",
            "+dataset.num_channels=5",
        )
        assert data.features.shape[1] == 5


def test_virtual_node_and_edges(tmp_path):
    path = write(
        tmp_path,
        many_rows(label=lambda i: i % 2, size=lambda i: i % 3)[0],
        "from,to\nn0,n1\nn1,n2\n",
    )
    data = loaded(
        "dataset=files",
        f"dataset.path={path}",
        "dataset.virtual_node=true",
        "dataset.virtual_edges=20",
    )
    matrix = adjacency_of(data.graph)
    assert matrix.equal(matrix.T)
    assert matrix[60, :60].all()
    assert matrix[:60, :60].triu().nonzero().tolist() == [[0, 1], [0, 2], [1, 2]]
    assert len(data.features) == 61


@pytest.mark.parametrize(
    ("folder", "settings", "nodes", "rows", "features", "classes"),
    [
        (
            "twitch_engb",
            ["dataset.label=mature", "dataset.ignore=[days,views,partner]"],
            7126,
            35324,
            3170,
            2,
        ),
        ("linqs_cora", [], 2708, 5429, 1433, 7),
        ("gnn_benchmark_cora", [], 2708, 5429, 1433, 7),
        ("pubmed_npz", [], 19717, 88648, 500, 3),
        ("snap_email_eu_core", [], 1005, 25571, 0, 42),
        ("snap_as20", [], 6474, 26467, 0, 0),
        ("asoiaf", [], 796, 2823, 0, 0),
        ("webkb_texas", ["dataset.split=texas_split_0.6_0.2_0.npz"], 183, 325, 1703, 5),
        ("ogb_layout_cora", [], 2708, 5278, 1433, 7),
        ("graphsaint_layout_texas", [], 183, 558, 1703, 5),
    ],
)
def test_public_samples_have_their_published_counts(
    public_data, folder, settings, nodes, rows, features, classes
):
    data = prepared.open_store(
        loaded("dataset=files", f"dataset.path={public_data / folder}", *settings).store
    )
    assert (data.graph.nodes, data.features.shape[1], len(data.schema.classes)) == (
        nodes,
        features,
        classes,
    )
    assert data.schema.notes[-1].startswith(f"{rows:,} edges read")
    if "texas" in folder:
        assert [len(part) for part in (data.train, data.val, data.test)] == [87, 59, 37]
    if folder == "twitch_engb":
        row = read_ids(data).to_pylist().index("2299")
        assert set(data.features.to_dense()[row].nonzero().flatten().tolist()) == set(
            json.loads((public_data / folder / "ENGB.json").read_text())["2299"]
        )


def test_structural_features_beat_random_ones(cli, public_data):
    path = f"dataset.path={public_data / 'snap_email_eu_core'}"
    random, *others = cli.sweep(
        "dataset=files", path, "model=mlp", "dataset.features=random,fastrp,node2vec"
    )
    assert all(result["test"] > random["test"] + 0.3 for result in others)


def test_a_data_frames_index_is_not_the_id(tmp_path):
    nodes = ",user,label\n" + "".join(f"{i},{i + 1},{i % 2}\n" for i in range(30))
    data = read(tmp_path, nodes, "".join(f"{i},{i + 1}\n" for i in range(1, 30)))
    assert read_ids(data).to_pylist() == [str(i + 1) for i in range(30)]


@pytest.mark.parametrize(
    ("edges", "rows"),
    [
        ("cat,dog\ndog,bone\ndog,tail\nend,cat\n", 4),
        ("#ai bob\n# a comment\nbob #ml\n", 2),
        ("a,b\n# added Monday, by Ann\nb,c\n", 2),
    ],
)
def test_no_edge_is_lost_or_made_up_without_a_header(tmp_path, edges, rows):
    assert read(tmp_path, None, edges).graph.edges == 2 * rows


@pytest.mark.parametrize(
    ("cell", "width", "kind"),
    [
        (lambda i: ["NO", "NO", "SE"][i % 3], 2, "category"),
        (lambda i: f"1 {i % 3} 3 1", 4, "number"),
        (lambda i: f"{1 + i % 3} 000", 1, "number"),
        (lambda i: ["01234", "90210"][i % 2], 2, "category"),
        (lambda i: ["Yes", "no"][i % 2], 1, "number"),
    ],
)
def test_a_columns_kind(tmp_path, cell, width, kind):
    data = read(
        tmp_path, *many_rows(x=cell, y=lambda i: i / 7, category=lambda i: i % 2), features=["x"]
    )
    assert (
        data.features.shape[1],
        data.schema.spec["columns"]["node"][0]["kind"],
        data.schema.label_kind,
    ) == (width, kind, "classes")


def test_three_decimals_after_a_comma_are_not_thousands(tmp_path):
    nodes = "id;label\n" + "".join(f"n{i};{1 + i},125\n" for i in range(30))
    assert labels_by_node(read(tmp_path, nodes, "n0;n1\n"))[:2].tolist() == [1.125, 2.125]


def test_a_file_of_labels_is_not_taken_for_features(tmp_path):
    np.save(tmp_path / "labels.npy", np.eye(6))
    assert_is_the_sample(read(tmp_path))


def test_json_vectors_of_counts(tmp_path):
    (tmp_path / "counts.json").write_text(json.dumps({f"n{i}": [0, 0, 7, i] for i in range(60)}))
    assert read(tmp_path, *many_rows(label=lambda i: i % 2)).features[2].tolist() == [0, 0, 7, 2]
