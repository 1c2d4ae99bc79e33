"""Check labels and splits, and draw a split where there is none."""

import numpy as np

from gnnscale.data.source import RawGraph, Split
from gnnscale.errors import UserError

MOST_CLASSES = 50_000


def number_classes(raw: RawGraph) -> tuple[np.ndarray, list[str]]:
    """Labels numbered from 0 without gaps, -1 where unknown; and each class's name."""
    known = raw.labels >= 0
    values, numbers = np.unique(raw.labels[known], return_inverse=True)
    if not 2 <= len(values) <= MOST_CLASSES:
        raise UserError(
            f"{raw.origin}: the labels have {len(values):,} distinct values, but there must be 2 to "
            f"{MOST_CLASSES:,} classes. Check that they are the right labels."
        )
    labels = np.full(raw.nodes, -1)
    labels[known] = numbers
    return labels, [raw.class_names[int(v)] if raw.class_names else str(int(v)) for v in values]


def draw_split(strata: np.ndarray, seed: int) -> Split:
    """60/20/20 within each stratum, leaving out nodes whose stratum is negative."""
    nodes = np.random.default_rng(seed).permutation(np.flatnonzero(strata >= 0))
    nodes = nodes[strata[nodes].argsort(kind="stable")]
    # Dealt in turn, so that strata too small to divide still add up to the right shares.
    part = np.resize(np.array([0, 1, 0, 2, 0], np.int8), len(nodes))
    part[np.flatnonzero(np.diff(strata[nodes], prepend=-1))] = 0  # every class is trained on
    return Split(*(nodes[part == number] for number in range(3)))


def checked_split(raw: RawGraph, split: Split, labelled: np.ndarray) -> Split:
    """The split's labelled nodes, ascending. No part may be empty or share a node with another."""
    owner = np.full(raw.nodes, -1, np.int8)
    for number, (name, nodes) in enumerate(split._asdict().items()):
        outside = nodes[(nodes < 0) | (nodes >= raw.nodes)]
        if len(outside):
            raise UserError(
                f"{raw.origin}: the {name} split names node {outside[0]}, but the nodes are numbered "
                f"0 to {raw.nodes - 1}. Correct the split."
            )
        shared = nodes[owner[nodes] >= 0]
        if len(shared):
            raise UserError(
                f"{raw.origin}: node {shared[0]} is in both the {split._fields[owner[shared[0]]]} and "
                f"{name} splits, which would leak labels. Keep each node in one."
            )
        if not labelled[nodes].any():
            raise UserError(
                f"{raw.origin}: the {name} split has no labelled node. Give it at least one."
            )
        owner[nodes] = number
    return Split(
        *(np.flatnonzero((owner == number) & labelled).astype(np.int32) for number in range(3))
    )
