"""The keys that every dataset has, which say what is made of its graph once it is prepared."""

from dataclasses import dataclass
from typing import Annotated

from gnnscale.core.dataset import Dataset
from gnnscale.core.options import Name, Positive, whole
from gnnscale.errors import UserError
from gnnscale.runtime.memory import Memory
from gnnscale.store.source import STRUCTURAL
from gnnscale.transforms.inductive import TrainingPart
from gnnscale.transforms.virtual import VirtualEdges


@dataclass(frozen=True)
class Augmentation:
    features: str | list[Name] = "auto"
    node2vec_p: Positive = 1.0
    node2vec_q: Positive = 1.0
    virtual_node: bool = False
    virtual_edges: Annotated[int, whole(0, 1000)] = 0
    virtual_over_real: bool = False  # set in the runs of format 1, which were trained so
    inductive: bool = False

    @property
    def renumbers_edges(self) -> bool:
        return bool(self.inductive or self.virtual_node or self.virtual_edges)

    def structural_kind(self, stored: Dataset) -> str | None:
        """Which features are to be made from the graph itself, if any."""
        if self.features in STRUCTURAL:
            return str(self.features)
        return None if stored.schema.features else "fastrp"

    def __call__(self, stored: Dataset, memory: Memory) -> Dataset:
        data = stored
        kind = self.structural_kind(stored)
        is_virtual = self.virtual_node or self.virtual_edges
        if self.inductive and (kind or is_virtual):
            raise UserError(
                f"With dataset.inductive=true, {f'{kind} features' if kind else 'virtual edges'} "
                "would show training the validation and test nodes. Use the graph's own features "
                "and edges, or dataset.inductive=false."
            )
        if kind:
            from gnnscale.transforms.structural import StructuralFeatures  # it loads Arrow

            data = StructuralFeatures(kind, self.node2vec_p, self.node2vec_q)(data, memory)
        if is_virtual:
            data = VirtualEdges(self.virtual_node, self.virtual_edges, self.virtual_over_real)(data)
        return data

    def training_part(self, data: Dataset) -> Dataset:
        """What training may see of the dataset."""
        return TrainingPart()(data) if self.inductive else data
