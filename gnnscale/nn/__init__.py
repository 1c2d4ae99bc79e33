"""Layers, and the networks made of them.

`gnnscale.nn.pyg` is left out, since PyG is slow to load.
"""

from gnnscale.nn.gat import GAT
from gnnscale.nn.gin import GIN
from gnnscale.nn.han import HAN
from gnnscale.nn.heads import Head
from gnnscale.nn.hgt import HGT
from gnnscale.nn.layer import GCN, Dense, Layer
from gnnscale.nn.lightgcn import LightGCN
from gnnscale.nn.network import Network
from gnnscale.nn.propagated import SGC, SIGN
from gnnscale.nn.sage import SAGE

__all__ = [
    "GAT",
    "GCN",
    "GIN",
    "HAN",
    "HGT",
    "SAGE",
    "SGC",
    "SIGN",
    "Dense",
    "Head",
    "Layer",
    "LightGCN",
    "Network",
]
