"""Samplers: each is a way to make blocks."""

from gnnscale.core.batch import Batch, Block
from gnnscale.sampling.cluster import GAS, Cluster
from gnnscale.sampling.control_variate import ControlVariate
from gnnscale.sampling.full import Full
from gnnscale.sampling.hops import HopSampler, Labor, Neighbor
from gnnscale.sampling.importance import FastGCN, Ladies
from gnnscale.sampling.saint import Saint, SaintEdge, SaintNode
from gnnscale.sampling.sampler import Sampler, Unlabelled
from gnnscale.sampling.shadow import Shadow
from gnnscale.sampling.subgraph import SubgraphSampler
from gnnscale.sampling.temporal import Temporal
from gnnscale.sampling.typed import HGTBudget

__all__ = [
    "GAS",
    "Batch",
    "Block",
    "Cluster",
    "ControlVariate",
    "FastGCN",
    "Full",
    "HGTBudget",
    "HopSampler",
    "Labor",
    "Ladies",
    "Neighbor",
    "Saint",
    "SaintEdge",
    "SaintNode",
    "Sampler",
    "Shadow",
    "SubgraphSampler",
    "Temporal",
    "Unlabelled",
]
