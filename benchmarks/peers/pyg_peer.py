"""PyG at its best on a CPU: pyg-lib sampling, per-layer trimming and sparse-matrix aggregation."""

import functools
from itertools import pairwise

import harness
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import (
    ClusterData,
    ClusterLoader,
    GraphSAINTRandomWalkSampler,
    NeighborLoader,
    ShaDowKHopSampler,
)
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_sparse import SparseTensor

args = harness.options()
graph = harness.load(args.graph)
dims = harness.widths(args, graph)
train_mask = torch.zeros(len(graph["y"]), dtype=torch.bool).index_fill_(0, graph["train_idx"], True)
data = Data(x=graph["x"], y=graph["y"], edge_index=graph["edge_index"], train_mask=train_mask)


def make_layer(fan_in, fan_out, last):
    if args.model == "gat":
        return (
            GATConv(fan_in, fan_out, add_self_loops=False)
            if last
            else GATConv(fan_in, fan_out // 4, 4, add_self_loops=False)
        )
    aggregate = (
        {"aggr": "max", "project": True} if args.aggregator == "pool" else {"aggr": args.aggregator}
    )
    return (
        SAGEConv(fan_in, fan_out, **aggregate)
        if args.model == "sage"
        else GCNConv(fan_in, fan_out, cached=args.sampler == "full")
    )


depth = len(args.fanouts)
network = harness.Network(
    args, [make_layer(a, b, i == depth - 1) for i, (a, b) in enumerate(pairwise(dims))]
)


def adjacency(edge_index, rows, columns, is_sorted=False):
    if args.model == "gat" or args.aggregator == "lstm":
        return edge_index
    return SparseTensor(
        row=edge_index[1],
        col=edge_index[0],
        sparse_sizes=(rows, columns),
        is_sorted=is_sorted,
        trust_data=True,
    )


def neighbor_outputs(batch):
    def apply(layer, number, h):
        hops = depth - number
        rows, edges = sum(batch.num_sampled_nodes[:hops]), sum(batch.num_sampled_edges[:hops])
        return layer(
            (h, h[:rows]), adjacency(batch.edge_index[:, :edges], rows, len(h), is_sorted=True)
        )

    return network(batch.x, apply)


def neighbor_loss(batch):
    return F.cross_entropy(neighbor_outputs(batch), batch.y[: batch.batch_size])


def subgraph_outputs(batch):
    if "adj_t" not in batch:
        batch.adj_t = adjacency(batch.edge_index, len(batch.x), len(batch.x))
    return network(batch.x, lambda layer, _, h: layer(h, batch.adj_t))


def subgraph_loss(batch):
    return F.cross_entropy(subgraph_outputs(batch)[batch.train_mask], batch.y[batch.train_mask])


def shadow_loss(batch):
    return F.cross_entropy(subgraph_outputs(batch)[batch.root_n_id], batch.y)


@functools.cache
def fixed_batch(nodes, *fanouts):
    sampler = NeighborLoader(data, list(fanouts), nodes, batch_size=len(nodes), is_sorted=True)
    return next(iter(sampler))


class SharedClusterData(ClusterData):
    def _metis(self, edge_index, num_nodes):
        return harness.partition(
            *harness.to_csc(edge_index, num_nodes, torch.int64), self.num_parts
        )


common = {
    "batch_size": args.batch_size,
    "num_workers": args.workers,
    "persistent_workers": args.workers > 0,
}
if args.sampler == "neighbor":
    if args.model == "gcn":
        raise SystemExit("PyG's GCNConv takes no bipartite input")
    loader = NeighborLoader(
        data,
        args.fanouts,
        input_nodes=train_mask,
        shuffle=True,
        drop_last=True,
        is_sorted=True,
        **common,
    )
elif args.sampler == "cluster":
    loader = ClusterLoader(SharedClusterData(data, args.parts, log=False), shuffle=True, **common)
elif args.sampler == "saint":
    loader = GraphSAINTRandomWalkSampler(data, walk_length=depth, num_steps=100, **common)
elif args.sampler == "shadow":
    loader = ShaDowKHopSampler(data, 2, 7, train_mask, shuffle=True, **common)
elif args.sampler == "full":
    loader = [data]
else:
    raise SystemExit(f"PyG has no {args.sampler} sampler")
loss_of = {"neighbor": neighbor_loss, "shadow": shadow_loss}.get(args.sampler, subgraph_loss)
if args.epochs:
    whole = Data(x=data.x, edge_index=data.edge_index)
    harness.whole_run(
        args,
        network,
        loader,
        loss_of,
        graph,
        lambda: subgraph_outputs(whole),
        lambda nodes, fanouts: neighbor_outputs(fixed_batch(nodes, *fanouts)),
    )
else:
    harness.measure(args, network, loader, loss_of)
