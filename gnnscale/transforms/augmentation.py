"""The keys that every dataset has, which say what is made of its graph once it is prepared."""

from dataclasses import dataclass
from typing import Annotated

from gnnscale.core.dataset import Dataset
from gnnscale.core.options import Name, Positive, whole
from gnnscale.core.schema import Schema
from gnnscale.errors import UserError
from gnnscale.runtime.memory import Memory
from gnnscale.store.source import PAIRS, STRUCTURAL, Subject
from gnnscale.transforms.inductive import TrainingPart
from gnnscale.transforms.virtual import VirtualEdges
from gnnscale.transforms.walks import Degrees

DENSE_DEGREE = 20  # from which FastRP's few hops reach most nodes, and so tell little


@dataclass(frozen=True)
class Augmentation:
    features: str | list[Name] = "auto"
    node2vec_p: Positive = 1.0
    node2vec_q: Positive = 1.0
    virtual_node: bool = False
    virtual_edges: Annotated[int, whole(0, 1000)] = 0
    virtual_over_real: bool = False  # set in the runs of format 1, which were trained so
    inductive: bool = False
    subject: Subject = "nodes"  # set by the task, and no key

    @property
    def renumbers_edges(self) -> bool:
        return bool(self.inductive or self.virtual_node or self.virtual_edges)

    @property
    def reads_edges(self) -> bool:
        """Whether what it adds is made from the edges."""
        return bool(self.virtual_edges) or self.features in (
            "spectral",
            "fastrp",
            "node2vec",
            "degree",
        )

    def structural_kind(self, stored: Dataset, saved: Schema | None = None) -> str | None:
        """Which features are to be made from the graph itself, if any."""
        if self.features in STRUCTURAL:
            return str(self.features)
        types = stored.schema.types
        if any(types.widths) if types else stored.schema.features:
            return None
        if saved:
            return saved.structural
        if self.subject == "graphs":  # what tells graphs apart is their shape, not their nodes
            return "degree"
        if stored.schema.timeline:  # a node is known by what it has done
            return None
        if self.subject in PAIRS:  # any others would be made from the edges that it learns to find
            return "random"
        return "spectral" if stored.graph.edges >= DENSE_DEGREE * stored.graph.nodes else "fastrp"

    def __call__(self, stored: Dataset, memory: Memory, saved: Schema | None = None) -> Dataset:
        """`saved` is the schema of a run that is resumed or applied."""
        data = stored
        kind = self.structural_kind(stored, saved)
        is_virtual = self.virtual_node or self.virtual_edges
        if self.inductive and (kind or is_virtual):
            raise UserError(
                f"With dataset.inductive=true, {f'{kind} features' if kind else 'virtual edges'} "
                "would show training the validation and test nodes. Use the graph's own features "
                "and edges, or dataset.inductive=false."
            )
        if kind == "degree":
            data = Degrees()(data)
        elif kind:
            from gnnscale.transforms.structural import StructuralFeatures  # it loads Arrow

            data = StructuralFeatures(kind, self.node2vec_p, self.node2vec_q)(data, memory)
        if is_virtual:
            data = VirtualEdges(self.virtual_node, self.virtual_edges, self.virtual_over_real)(data)
        return data

    def training_part(self, data: Dataset) -> Dataset:
        """What training may see of the dataset."""
        return TrainingPart()(data) if self.inductive else data
