"""Every decision about how a graph is read. A run saves its own, and is never guessed at again."""

from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Any

from gnnscale.store.source import Source

Encoding = dict[str, Any]  # a column's name, its encoder's kind, and what that encoder learned


@dataclass
class Spec:
    ends: dict[str, list[str]] = field(default_factory=dict)  # each relation's two columns
    ids: dict[str, str] = field(default_factory=dict)  # each node type's column
    joined: list[str] = field(default_factory=list)  # tables that add columns to the node table
    label: list[str] | None = None
    rows_of: str | None = None  # the relation whose table's rows are the examples
    split: list[str] | None = None  # its columns or files; none, if it is drawn
    columns: dict[str, list[Encoding]] | None = None  # each node type's features; None for arrays
    edge_columns: dict[str, list[Encoding]] = field(default_factory=dict)  # of each relation
    codes: dict[str, Encoding] = field(default_factory=dict)  # of arrays with category codes
    graph_id: str | None = None  # the node table's column, in a collection
    keys: dict[str, dict[str, str]] = field(default_factory=dict)  # see `propose_keys`
    events: list[str] = field(default_factory=list)  # of those tables, the edges' and its ends
    with_words: dict[str, list[str]] = field(default_factory=dict)  # numbers, where those are gaps
    times: dict[str, list[str]] = field(default_factory=dict)  # each table's column and its form
    dated_by: dict[str, str] = field(default_factory=dict)  # the key, where a table has none
    rounded_to: dict[str, str] = field(default_factory=dict)  # see `end_periods`
    last_event: float | None = None  # of the relation that is predicted
    untrained: list[str] = field(default_factory=list)  # types with no row in the training period
    examples: str | None = None  # the name of the file of labelled nodes
    example_key: list[str] = field(default_factory=list)  # its column of ids
    hides_rows: bool = False  # whether training went without some held-out rows
    past_labels: list[Encoding] = field(default_factory=list)  # that a timed edge tells others
    matrix: int | None = None  # the width of the features that come in a file beside the tables
    matrix_lists: str | None = None  # whether a .json holds vectors or sets
    scalings: dict[str, Encoding] = field(default_factory=dict)  # of each node type's matrix
    sizes: dict[str, float] = field(default_factory=dict)  # its usual size, if it has no scaling
    unused: list[str] = field(default_factory=list)  # arrays that are not read
    # What a newer file is taken to use, where its cells fit either way.
    decimal: str | None = None
    dates: str | None = None
    masks_follow_ids: bool = True
    uses_partial_labels: bool = True

    @classmethod
    def of(cls, source: Source) -> "Spec":
        """The saved one, for a run that predicts or resumes; otherwise one to be filled in."""
        return cls(**deepcopy(source.saved.spec)) if source.saved else cls()

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
