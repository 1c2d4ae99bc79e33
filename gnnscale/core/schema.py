"""What a dataset is, apart from its arrays. A run saves its own, to read newer graphs alike."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

LabelKind = Literal["classes", "multilabel", "regression"]


class Relation(NamedTuple):
    source: int  # a node type's number
    name: str
    destination: int


@dataclass(frozen=True)
class Types:
    """The kinds of node and edge.

    Node type t has the ids from `starts[t]` up to `starts[t + 1]`.
    """

    names: list[str]
    starts: list[int]
    widths: list[int]  # how many of the feature matrix's first columns each type fills
    relations: list[Relation]
    labelled: int

    @property
    def labelled_nodes(self) -> range:
        return self.nodes_of(self.labelled)

    def nodes_of(self, kind: int) -> range:
        return range(*self.starts[kind : kind + 2])

    def of(self, ids: "Tensor") -> "Tensor":
        import torch  # not at the top, since the command reads schemas without it

        return torch.bucketize(ids, ids.new_tensor(self.starts[1:-1]), right=True)

    def title(self, relation: Relation) -> str:
        return f"{self.names[relation.source]}__{relation.name}__{self.names[relation.destination]}"


@dataclass(frozen=True)
class Timeline:
    are_dates: bool  # or else plain numbers
    period: float  # the length of the training period, which ages are measured in
    last: float  # the latest row's time

    @property
    def end(self) -> float:
        """The first time that sees every row."""
        return math.nextafter(self.last, math.inf)


@dataclass(frozen=True)
class Schema:
    nodes: int  # as read, without a virtual one
    features: int
    classes: list[str]  # the name of each of a model's outputs
    label_kind: LabelKind = "classes"
    label_scale: list[float] | None = None  # the training labels' means, then their deviations
    symmetric: bool = True
    weighted: bool = False
    types: Types | None = None
    spec: dict[str, Any] = field(default_factory=dict)  # the reader's own
    mean_degree: float = 0.0
    notes: list[str] = field(default_factory=list)  # what the user should know about the reading
    caveats: list[str] = field(default_factory=list)  # those of them that are warnings
    inputs: list[str] = field(default_factory=list)  # the files that it was read from
    structure_checksum: int = 0  # of the edges and ids
    checksum: int = 0  # of everything
    structural: str | None = None  # which features were made from the graph, if any
    landmarks: list[int] = field(default_factory=list)  # with those: a sample of the ids' hashes
    split_relation: int | None = None  # the one whose table's rows are the examples, if any are
    edge_features: int = 0
    example_features: int = 0
    sets: int = 0  # graphs or subgraphs, where those are the examples
    is_collection: bool = False  # whether they are graphs: none shares a node or an edge
    timeline: Timeline | None = None

    @property
    def labelled_nodes(self) -> range:
        """The nodes that have a label or may be given one."""
        return self.types.labelled_nodes if self.types else range(self.nodes)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Schema":
        types = content["types"]
        if types:
            relations = [Relation(*relation) for relation in types["relations"]]
            types = Types(**types | {"relations": relations})
        timeline: Any = content.get("timeline") and Timeline(**content["timeline"])
        return cls(**content | {"types": types, "timeline": timeline})
