"""Which of a user's files are what."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from gnnscale.errors import UserError
from gnnscale.readers import layouts

PLAIN = ("node", "edge", "node")  # an untyped graph, as one type and one relation
_TABLE = re.compile(
    r"(.*)\.(csv|tsv|txt|tab|parquet|pq|edges|edgelist|nodes|cites|content)(\.(gz|bz2|xz|zst|zip))?"
)
_EDGE_WORDS = re.compile(r"edge|link|cites|relation|connection")
_NODE_WORDS = re.compile(r"node|vert(ex|ices)|content|label|target|feature|attribute")
_NOT_FEATURES = re.compile(
    r"label|target|class|mask|split|pred|meta|config|info|result|role|edge|idx|(\b|_)(y|ids?)(\b|_)"
)


@dataclass
class GraphFiles:
    layout: str  # tables, npz, torch, ogb or saint
    whole: list[Path] = field(default_factory=list)  # for all but tables
    edges: dict[tuple[str, str, str], Path] = field(default_factory=dict)
    nodes: dict[str, Path] = field(default_factory=dict)
    features: Path | None = None
    split: Path | None = None

    def paths(self) -> list[Path]:
        return [
            *self.whole,
            *self.edges.values(),
            *self.nodes.values(),
            *filter(None, (self.features, self.split)),
        ]


def find_files(
    path: str | None,
    edges: str | dict[str, str] | None,
    nodes: str | dict[str, str] | None,
    features: str | list[str],
    split: str | None,
) -> GraphFiles:
    place = Path(path) if path else None
    if place and not edges and (whole := _whole_graph(place)):
        return whole
    found = GraphFiles("tables")
    if isinstance(edges, dict):
        found.edges = {_relation(name): Path(file) for name, file in edges.items()}
    elif edges or (place and place.is_file()):
        found.edges = {PLAIN: Path(edges or str(path))}
    if nodes:
        found.nodes = {
            name: Path(file)
            for name, file in (nodes if isinstance(nodes, dict) else {PLAIN[0]: nodes}).items()
        }
    if place and place.is_dir():
        _look_in(place, found, wants_features=features == "auto")
    if isinstance(features, str) and Path(features).suffix in (".npy", ".json"):
        found.features = Path(features)
    if split and split.endswith(".npz"):
        found.split = Path(split)
    if (
        (PLAIN in found.edges) != (PLAIN[0] in found.nodes)
        and found.nodes
        and not (isinstance(nodes, dict) and isinstance(edges, dict))
    ):
        raise UserError(
            "For a typed graph, name both: dataset.nodes={TYPE:FILE,...} and "
            "dataset.edges={SOURCE__NAME__TARGET:FILE,...}."
        )
    return found


def _whole_graph(place: Path) -> GraphFiles | None:
    if place.is_file():
        layout = {".npz": "npz", ".pt": "torch", ".pth": "torch"}.get(place.suffix.lower())
        return GraphFiles(layout, [place]) if layout else None
    if (place / "raw" / "edge.csv.gz").exists():
        splits = sorted(folder.name for folder in place.glob("split/*/"))
        return GraphFiles(
            "ogb", _all_there(place, layouts.ogb_files(splits[0] if splits else "NAME"), "OGB")
        )
    if (place / layouts.SAINT_FILES[0]).exists():
        return GraphFiles("saint", _all_there(place, layouts.SAINT_FILES, "GraphSAINT"))
    packed = [*place.glob("*.npz"), *place.glob("*.pt")]
    return _whole_graph(packed[0]) if len(packed) == 1 and not _tables(place) else None


def _all_there(folder: Path, names: list[str], kind: str) -> list[Path]:
    for name in names:
        if not (folder / name).exists():
            raise UserError(
                f"{folder} looks like an {kind} folder, but lacks {name}. It must hold one graph "
                "with node labels."
            )
    return [folder / name for name in names]


def _tables(folder: Path) -> dict[Path, str]:
    """Each table with its name, less the endings."""
    matches = {
        path: _TABLE.fullmatch(path.name.lower())
        for path in sorted(folder.iterdir())
        if path.is_file()
    }
    return {
        path: path.name[: match.end(1)]
        for path, match in matches.items()
        if match and not re.match(r"\.|~|readme|licen[cs]e|predictions", match[1])
    }


def _relation(name: str) -> tuple[str, str, str]:
    if name.count("__") != 2:
        raise UserError(
            f"The relation {name} must be named SOURCE__NAME__TARGET, such as user__rates__movie."
        )
    source, relation, target = name.split("__")
    return source, relation, target


def _look_in(folder: Path, found: GraphFiles, wants_features: bool) -> None:
    tables = {path: name for path, name in _tables(folder).items() if path not in found.paths()}
    relations = {_relation(name): path for path, name in tables.items() if name.count("__") == 2}
    if relations and PLAIN not in found.edges:
        found.edges = found.edges or relations
        kinds = {end for source, _, target in found.edges for end in (source, target)}
        named = {
            kind: path
            for kind in sorted(kinds)
            for path, name in tables.items()
            if name.lower() in (kind.lower(), f"{kind.lower()}s")
        }
        found.nodes = named | found.nodes
        return
    nodes = [
        path
        for path in tables
        if _NODE_WORDS.search(path.name.lower()) and not _EDGE_WORDS.search(path.name.lower())
    ]
    edges = [path for path in tables if _EDGE_WORDS.search(path.name.lower())] or [
        path for path in tables if path not in nodes
    ]
    if not found.edges:
        found.edges = {PLAIN: _only(folder, edges, "edge")}
    nodes = nodes or [path for path in tables if path not in found.paths()]
    if nodes and not found.nodes and PLAIN in found.edges:
        found.nodes = {PLAIN[0]: _only(folder, nodes, "node")}
    matrices = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix in (".npy", ".json") and not _NOT_FEATURES.search(path.stem.lower())
    ]
    if wants_features and len(matrices) > 1:
        raise UserError(
            f"{folder} has several files that may hold features "
            f"({', '.join(p.name for p in matrices)}). Name one with dataset.features=FILE, or "
            "say dataset.features=columns."
        )
    found.features = matrices[0] if wants_features and matrices else None


def _only(folder: Path, candidates: list[Path], kind: str) -> Path:
    if len(candidates) != 1:
        listed = (
            f"it could be {' or '.join(path.name for path in candidates)}"
            if candidates
            else "there is none"
        )
        raise UserError(
            f"Which file in {folder} is the {kind} table? By the names, {listed}. Name it with "
            f"dataset.{kind}s=FILE."
        )
    return candidates[0]
