"""Which of a user's files are what. Each is read, or is named with the reason why not."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from gnnscale.errors import Caveat, UserError
from gnnscale.readers import layouts, ogb, tu
from gnnscale.readers.names import some, stem_of, words
from gnnscale.readers.options import FileOptions, listed
from gnnscale.readers.splits import part_named, part_of_file
from gnnscale.readers.tables import workbook

Relation = tuple[str, str, str]
PLAIN: Relation = ("node", "edge", "node")  # an untyped graph, as one type and one relation
PACKED = {".npz": "npz", ".pt": "torch", ".pth": "torch", ".mat": "matlab"}
FEATURE_ENDINGS = (".npy", ".json")
SPLIT_ENDINGS = (".npz", ".json")
_TABLE = re.compile(
    r"(.*)\.(csv|tsv|txt|tab|parquet|pq|edges|edgelist|adjlist|adj|mtx|nodes|cites|content|labels"
    r"|xlsx|xlsm|xls|ods)(\.(gz|bz2|xz|zst|zip))?"
)
_UNSUPPORTED = re.compile(
    r"\.(graphml|gml|gexf|xml|dot|gv|net|pkl|pickle|gpickle|h5|hdf5|jsonl?|npy|feather|arrow|orc"
    r"|avro|db|sqlite|rds|rdata|bin|pdf|docx?|tar|tgz|tar\.\w+|7z|rar)$"
)
_EDGE_WORDS = re.compile(r"edge|link|cites|relation|connection|adj|\.mtx")
_NODE_WORDS = re.compile(r"node|vert(ex|ices)|content|label|target|feature|attribute")
_MEMBER_WORDS = re.compile(r"member")
_EXAMPLE_WORDS = re.compile(r"example|label|target|graphs|molecules|classes")
_NOT_FEATURES = re.compile(
    r"label|target|class|mask|split|pred|meta|config|info|result|role|edge|idx|(\b|_)(y|ids?)(\b|_)"
)
_NOT_DATA = re.compile(r"[._~]|readme|licen[cs]e|.*\.md$")
_OF_A_RUN = re.compile(
    r"config\.yaml|(dataset|result|decision|search|diagnostics)\.json|trained_on\.npz|input_tables"
    r"|trials(\.csv)?|metrics\.jsonl|run\.log|(best|state)\.pt"
)


@dataclass
class GraphFiles:
    layout: str  # tables, ogb, tu, saint, or one of PACKED
    whole: list[Path] = field(default_factory=list)  # for all but tables
    edges: dict[Relation, list[Path]] = field(default_factory=dict)
    nodes: dict[str, list[Path]] = field(default_factory=dict)
    tables: dict[str, Path] = field(default_factory=dict)  # a database's, which keys join
    features: Path | None = None
    examples: Path | None = None
    members: Path | None = None
    splits: list[Path] = field(default_factory=list)
    spare: list[Path] = field(default_factory=list)  # tables whose cells will tell what they are
    unused: dict[Path, str] = field(default_factory=dict)  # with the reason

    def used(self) -> list[Path]:
        tables = [path for paths in (*self.edges.values(), *self.nodes.values()) for path in paths]
        return [
            *self.whole,
            *tables,
            *self.tables.values(),
            *filter(None, (self.features, self.examples, self.members)),
            *self.splits,
        ]

    def paths(self) -> list[Path]:
        """The files on disk that reading may depend on."""
        paths = (workbook.file_of(path) or path for path in (*self.used(), *self.spare))
        within = (sorted(path.rglob("*")) if path.is_dir() else [path] for path in paths)
        return list(dict.fromkeys(path for each in within for path in each if path.is_file()))

    def notes(self) -> list[str]:
        reasons = dict.fromkeys(self.spare, "no key names it") | self.unused
        names: dict[str, list[str]] = {}
        for path, reason in reasons.items():
            if path not in self.used():
                names.setdefault(reason, []).append(path.name)
        return [Caveat(f"not read: {some(each)} ({reason})") for reason, each in names.items()]


def find_files(options: FileOptions) -> GraphFiles:
    place = Path(options.path) if options.path else None
    if place and not options.edges and (whole := _whole_graph(place)):
        if whole.layout == "tu" and str(options.split).endswith(SPLIT_ENDINGS):
            whole.splits = [Path(str(options.split))]
        return whole
    found = _named_files(options)
    sheets = workbook.sheets_of(place) if place and workbook.file_of(place) == place else []
    if place and place.is_dir() and not _is_table(place):
        _look_in(place, _entries(place), found, options)
    elif place and len(sheets) > 1:
        _look_in(place, sheets, found, options)
    elif place and not found.edges:
        found.edges = {PLAIN: [_supported(place)]}
        if place.suffix == ".cites" and place.with_suffix(".content").exists():
            found.nodes = found.nodes or {PLAIN[0]: [place.with_suffix(".content")]}
    is_typed = isinstance(options.nodes, dict) and isinstance(options.edges, dict)
    if found.nodes and (PLAIN in found.edges) != (PLAIN[0] in found.nodes) and not is_typed:
        raise UserError(
            "For a typed graph, name both: dataset.nodes={TYPE:FILE,...} and "
            "dataset.edges={SOURCE__NAME__TARGET:FILE,...}."
        )
    return found


def _named_files(options: FileOptions) -> GraphFiles:
    def paths(setting: object) -> list[Path]:
        return [_supported(Path(name)) for name in listed(setting)]

    found = GraphFiles("tables")
    if isinstance(options.edges, dict):
        found.edges = {_relation(name): paths(each) for name, each in options.edges.items()}
    elif options.edges:
        found.edges = {PLAIN: paths(options.edges)}
    if isinstance(options.nodes, dict):
        found.nodes = {kind: paths(each) for kind, each in options.nodes.items()}
    elif options.nodes:
        found.nodes = {PLAIN[0]: paths(options.nodes)}
    found.examples = next(iter(paths(options.examples)), None)
    found.members = next(iter(paths(options.members)), None)
    if str(options.features).endswith(FEATURE_ENDINGS):
        found.features = Path(str(options.features))
    if str(options.split).endswith(SPLIT_ENDINGS):
        found.splits = [Path(str(options.split))]
    else:
        found.splits = _files_by_part(found.nodes.get(PLAIN[0], []))
    return found


def _supported(path: Path) -> Path:
    if _UNSUPPORTED.search(path.name.lower()) or path.suffix.lower() in PACKED:
        raise UserError(
            f"{path}: a {path.suffix} file is not supported as a table of nodes or edges. Export "
            "it as CSV or Parquet."
        )
    return path


def _whole_graph(place: Path) -> GraphFiles | None:
    if place.is_file():
        layout = PACKED.get(place.suffix.lower())
        return GraphFiles(layout, [place]) if layout else None
    if ogb.is_ogb(place):
        return GraphFiles("ogb", sorted([*place.glob("raw/*"), *place.glob("split/*/*")]))
    if files := tu.tu_files(place):
        beside = {*place.iterdir(), *files[0].parent.iterdir()}
        return GraphFiles("tu", files, splits=_split_files(sorted(beside)))
    if (place / layouts.SAINT_FILES[0]).exists():
        if missing := [name for name in layouts.SAINT_FILES if not (place / name).exists()]:
            raise UserError(f"{place} looks like a GraphSAINT folder, but lacks {missing[0]}.")
        return GraphFiles("saint", [place / name for name in layouts.SAINT_FILES])
    entries = _entries(place) if place.is_dir() else []
    packed = [path for path in entries if path.suffix.lower() in PACKED]
    if not packed or any(map(_is_table, entries)):
        return None
    if len(packed) > 1:
        raise UserError(
            f"{place} holds several graphs ({some([path.name for path in packed])}). Name one as "
            "dataset.path."
        )
    others = {path: f"{packed[0].name} is a whole graph" for path in entries if path not in packed}
    return GraphFiles(PACKED[packed[0].suffix.lower()], packed, unused=others)


def _entries(folder: Path) -> list[Path]:
    """What may be data. A workbook of several sheets stands for them."""
    is_run = (folder / "run.log").exists() and (folder / "config.yaml").exists()
    entries = []
    for path in sorted(folder.iterdir()):
        name = path.name.lower()
        if not _NOT_DATA.match(name) and not (is_run and _OF_A_RUN.fullmatch(name)):
            if name in ("split", "splits") and path.is_dir():
                entries += _files_by_part(sorted(path.iterdir())) or [path]
            else:
                entries += workbook.sheets_of(path) if workbook.file_of(path) == path else [path]
    return entries


def _is_table(path: Path) -> bool:
    if path.is_dir():
        return (
            path.suffix in (".parquet", ".pq")
            or any(path.glob("*=*/"))
            or any(path.glob("part-*.parquet"))
        )
    is_ours = path.name.lower().startswith("prediction")
    return not is_ours and bool(workbook.file_of(path) or _TABLE.fullmatch(path.name.lower()))


def _stem(path: Path) -> str:
    match = _TABLE.fullmatch(path.name.lower())
    return path.name[: match.end(1)] if match else path.name


def _relation(name: str) -> Relation:
    if name.count("__") != 2:
        raise UserError(
            f"The relation {name} must be named SOURCE__NAME__TARGET, such as user__rates__movie."
        )
    source, relation, target = name.split("__")
    return source, relation, target


def _look_in(folder: Path, entries: list[Path], found: GraphFiles, options: FileOptions) -> None:
    spec = options.saved.spec if options.saved else {}
    entries = [path for path in entries if path not in found.used()]
    entries = [path for path in entries if path.name != spec.get("examples")]
    if not found.splits:
        found.splits = _files_by_part(entries) or _split_files(entries)
    tables = [path for path in entries if _is_table(path) and path not in found.splits]
    if options.subject == "graphs":
        found.members = found.members or _one_named(folder, tables, _MEMBER_WORDS, "members")
        tables = [path for path in tables if path != found.members]
        found.examples = found.examples or _one_named(folder, tables, _EXAMPLE_WORDS, "examples")
        tables = [path for path in tables if path != found.examples]
    relations = {_relation(_stem(p)): [p] for p in tables if _stem(p).count("__") == 2}
    if spec.get("keys") if options.saved else not relations and _are_linked(tables, found, options):
        found.tables = {_stem(path): path for path in tables}
    elif (relations or found.edges) and PLAIN not in found.edges:
        found.edges = found.edges or relations
        kinds = {kind for relation in found.edges for kind in relation[::2]}
        named = {
            kind: [path]
            for kind in sorted(kinds)
            for path in tables
            if _stem(path).lower() in (kind.lower(), f"{kind.lower()}s")
        }
        found.nodes = named | found.nodes
    else:
        _find_plain_tables(folder, tables, found)
        lone = [path for path in tables if path not in found.used() and part_named(stem_of(path))]
        found.splits = found.splits or lone
        parts = [path for path in found.splits if _is_table(path)]  # they may hold columns too
        parts = [] if options.subject == "graphs" else parts
        if parts and not found.nodes:
            found.nodes = {PLAIN[0]: sorted(parts, key=lambda path: part_of_file(path) != "train")}
        elif not options.nodes:
            found.spare += parts
        if options.features == "auto":
            found.features = _features_file(folder, [p for p in entries if p not in found.splits])
    for path in entries:
        if path in found.used():
            continue
        is_settled = options.nodes or (options.edges and _EDGE_WORDS.search(path.name.lower()))
        if path in tables and not is_settled:
            found.spare.append(path)
        elif path in tables or path.suffix in FEATURE_ENDINGS:
            found.unused[path] = "no key names it"
        else:
            found.unused[path] = "a folder" if path.is_dir() else "not a table of a supported kind"


def _are_linked(tables: list[Path], found: GraphFiles, options: FileOptions) -> bool:
    """Whether they are a database's, and not a table of edges with others about its nodes."""
    if options.keys is not None and (found.edges or found.nodes or options.subject == "graphs"):
        raise UserError(
            "dataset.keys is for a folder of tables, and not for task=graph, dataset.edges or "
            "dataset.nodes. Remove one of them."
        )
    edges = [path for path in tables if _EDGE_WORDS.search(path.name.lower())]
    nodes = [path for path in tables if _NODE_WORDS.search(path.name.lower()) and path not in edges]
    others = [path for path in tables if path not in (*edges, *nodes) and "split" not in path.name]
    is_plain = any(re.search(r"(\b|_)(edge|adj|cites)", path.name.lower()) for path in edges)
    is_plain |= bool(found.edges or found.nodes or (edges and nodes) or options.subject == "graphs")
    return options.keys is not None or (len(others) > 1 and not is_plain)


def _one_named(folder: Path, tables: list[Path], pattern: re.Pattern[str], key: str) -> Path | None:
    named = [path for path in tables if pattern.search(path.name.lower())]
    named = [path for path in named if not re.search("node|edge", path.name.lower())] or (
        named if key == "members" else []
    )
    if len(named) > 1:
        raise UserError(
            f"Which file in {folder} is the table of {key}? By the names, it could be "
            f"{' or '.join(path.name for path in named)}. Name it with dataset.{key}=FILE."
        )
    return next(iter(named), None)


def _files_by_part(paths: list[Path]) -> list[Path]:
    """Such as train.csv and test.csv."""
    lists = [path for path in paths if _is_table(path) or path.suffix == ".npy"]
    by_part = {
        part: path
        for path in lists
        if (part := part_of_file(path)) and not _EDGE_WORDS.search(path.name.lower())
    }
    return list(by_part.values()) if len(by_part) > 1 else []


def _split_files(entries: list[Path]) -> list[Path]:
    return [
        path
        for path in entries
        if path.suffix in SPLIT_ENDINGS and {"split", "splits", "masks"} & set(words(path.stem))
    ]


def _find_plain_tables(folder: Path, tables: list[Path], found: GraphFiles) -> None:
    edges = [path for path in tables if _EDGE_WORDS.search(path.name.lower())]
    nodes = [path for path in tables if _NODE_WORDS.search(path.name.lower()) and path not in edges]
    others = [path for path in tables if path not in (*edges, *nodes) and "split" not in path.name]
    if not found.edges:
        found.edges = {PLAIN: [_only(folder, edges or others, "edge")]}
    others = [path for path in others if path not in found.used()]
    # Of several, one is the node table, and the rest are joined to it.
    is_labels = {path: bool(re.search("label|target", path.name.lower())) for path in nodes}
    candidates = [path for path in nodes if not is_labels[path]] or nodes
    if not found.nodes and candidates:
        found.nodes = {PLAIN[0]: [min(candidates, key=lambda path: len(path.name))]}
    elif not found.nodes and others:
        found.nodes = {PLAIN[0]: [_only(folder, others, "node")]}


def _features_file(folder: Path, entries: list[Path]) -> Path | None:
    matrices = [
        path
        for path in entries
        if path.suffix in FEATURE_ENDINGS and not _NOT_FEATURES.search(path.stem.lower())
    ]
    if len(matrices) > 1:
        raise UserError(
            f"{folder} has several files that may hold features "
            f"({some([path.name for path in matrices])}). Name one with dataset.features=FILE, or "
            "say dataset.features=columns."
        )
    return next(iter(matrices), None)


def _only(folder: Path, candidates: list[Path], kind: str) -> Path:
    names = [path.name for path in candidates]
    if not names:
        listed = (
            some([path.name for path in _entries(folder)] if folder.is_dir() else []) or "nothing"
        )
        raise UserError(
            f"{folder} has no {kind} table of a supported kind; it holds {listed}. Export one as "
            f"CSV or Parquet, or name it with dataset.{kind}s=FILE."
        )
    if len(names) > 1:
        raise UserError(
            f"Which file in {folder} is the {kind} table? By the names, it could be "
            f"{' or '.join(names)}. Name it with dataset.{kind}s=FILE, or several as "
            f"dataset.{kind}s=[{','.join(names[:2])}]."
        )
    return candidates[0]
