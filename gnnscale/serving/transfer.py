"""Whether a trained model can be applied to a graph, and to which of its nodes."""

from dataclasses import replace

import torch
from torch import Tensor

from gnnscale.core.dataset import Dataset
from gnnscale.core.schema import Schema, Types
from gnnscale.errors import UserError
from gnnscale.nn.nodes import NodeRows
from gnnscale.store.ids import has_ids
from gnnscale.transforms.structural import share_of_landmarks

NODE_ROWS = "inputs.nodes."


def check_transfer(data: Dataset, structural: str | None, trained: Schema) -> None:
    """`structural` is the kind of features that this graph is to be given, if any."""
    given = data.schema
    if structural != trained.structural and (given.features or trained.structural):
        raise UserError(
            f"The model was trained on {trained.structural or 'the given'} features, not "
            f"{structural or 'these'}. Remove dataset.features."
        )
    if difference := _difference(given.types, trained.types):
        raise UserError(
            f"This graph {difference}. The model needs the types and relations that it was "
            "trained on."
        )
    if trained.weighted and not given.weighted and given.mean_degree:
        raise UserError(
            "The model was trained with edge weights, unlike this graph. Name their column with "
            "dataset.weight."
        )
    if given.weighted and not trained.weighted:
        raise UserError(
            "The model was trained without edge weights, unlike this graph. Say "
            "dataset.weight=false."
        )
    if not trained.structural and given.features != trained.features:
        raise UserError(
            f"The model was trained on {trained.features:,} features, but this graph has "
            f"{given.features:,}. Give it in the same form."
        )
    if structural == "node2vec" and given.structure_checksum != trained.structure_checksum:
        raise UserError(
            "The model reads node2vec features, which mean something only on the graph they were "
            "learned on, and this graph differs. Train again on it, or train with "
            "dataset.features=fastrp, which carries over."
        )
    if structural not in (None, "degree") and share_of_landmarks(data, trained.landmarks) < 0.5:
        raise UserError(
            f"The model reads {structural} features, which follow from the nodes' ids, and most "
            "of the training graph's ids are not in this one. Train again on this graph."
        )


def missing_edge_columns(trained: Schema) -> UserError:
    relations = trained.spec.get("edge_columns", {}).values()
    relations = [*relations, trained.spec.get("past_labels", [])]
    names = [encoding["name"] for encodings in relations for encoding in encodings]
    return UserError(
        f"The model reads the edges' {', '.join(names) or 'features'}, and this graph's edges lack "
        "some of that. Give them as they were in training."
    )


def check_edges_remain(given: Schema, trained: Schema) -> None:
    """A table with no edges says so plainly; one with a few was more likely cut short."""
    expected = min(trained.mean_degree, given.nodes / 10)  # a small graph has room for few
    if 0 < given.mean_degree < 0.05 * expected:
        raise UserError(
            f"This graph has {given.mean_degree:.2g} edges a node, where the model was trained "
            f"with {trained.mean_degree:.2g}. Correct the export, or say "
            "dataset.accept_changes=true to predict from it as it is."
        )


def with_rows_of(
    nodes: NodeRows, weights: dict[str, Tensor], data: Dataset, trained: Schema, is_strict: bool
) -> dict[str, Tensor]:
    """The weights, with what they hold for each node moved to this graph's nodes of those ids."""
    saved = {name: weights[NODE_ROWS + name] for name in nodes.state_dict()}
    if data.schema.structure_checksum != trained.structure_checksum and is_strict:
        is_kept = torch.isin(saved["hashes"], nodes.hashes.cpu())
        by_type = is_kept.tensor_split(trained.types.starts[1:-1] if trained.types else 1)
        if not has_ids(data) or any(2 * each.sum() < len(each) for each in by_type):
            doubt = "has only row numbers for ids"
            if has_ids(data):
                doubt = "lacks most of those ids" + " of one type" * (len(by_type) > 1)
            raise UserError(
                "The model keeps embeddings or labels for the nodes that it was trained on, and "
                f"this graph {doubt}. Train again on it, or say dataset.accept_changes=true if "
                "equal ids are the same nodes."
            )
    return weights | {NODE_ROWS + name: rows for name, rows in nodes.carried_over(saved).items()}


def _difference(given: Types | None, trained: Types | None) -> str | None:
    if (given and replace(given, starts=[])) == (trained and replace(trained, starts=[])):
        return None
    if missing := _titles(trained) - _titles(given):
        return f"lacks {', '.join(sorted(missing))}"
    if extra := _titles(given) - _titles(trained):
        return f"adds {', '.join(sorted(extra))}"
    return "has other feature widths, or another order of types"


def _titles(types: Types | None) -> set[str]:
    return set(map(types.title, types.relations)) if types else set()
