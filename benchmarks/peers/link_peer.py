"""A link step with DGL's or PyG's own loader, whichever this environment has.

GraphSAGE and a dot product, with one corrupted target for each edge. DGL hides the batch's edges
from its messages; PyG's loader cannot.
"""

import importlib.util
import os
from itertools import pairwise

import harness
import torch
import torch.nn.functional as F

args = harness.options(loader=["classic", "graphbolt"])
graph = harness.load(args.graph)
x, edges = graph["x"], graph.pop("edge_index")
depth = len(args.fanouts)
widths = [x.shape[1], *[args.hidden] * depth]
batching = {"batch_size": args.batch_size, "shuffle": True, "drop_last": True}
examples = torch.randint(edges.shape[1], (2**20,))


def pair_loss(h, sources, targets, labels):
    scores = (h.index_select(0, sources) * h.index_select(0, targets)).sum(1)
    return F.binary_cross_entropy_with_logits(scores, labels)


LABELS = torch.cat([torch.ones(args.batch_size), torch.zeros(args.batch_size)])

if importlib.util.find_spec("dgl"):
    os.environ.setdefault("DGLBACKEND", "pytorch")
    import dgl
    import dgl.graphbolt as gb
    from dgl import dataloading
    from dgl.nn import SAGEConv

    network = harness.Network(args, [SAGEConv(*size, "mean") for size in pairwise(widths)])

    def encode(inputs, blocks):
        return network(x.index_select(0, inputs), lambda layer, n, h: layer(blocks[n], h))

    if args.loader == "classic":
        whole = dgl.graph((edges[0], edges[1]), num_nodes=len(x))
        sampler = dataloading.as_edge_prediction_sampler(
            dataloading.NeighborSampler(args.fanouts[::-1], fused=False),
            exclude="reverse_id",
            reverse_eids=(edges[0] * len(x) + edges[1]).argsort(),
            negative_sampler=dataloading.negative_sampler.Uniform(1),
        )
        loader = dataloading.DataLoader(whole, examples, sampler, **batching)

        def loss_of(batch):
            inputs, true, false, blocks = batch
            ends = map(torch.cat, zip(true.edges(), false.edges(), strict=True))
            return pair_loss(encode(inputs, blocks), *ends, LABELS)
    else:
        whole = gb.fused_csc_sampling_graph(*harness.to_csc(edges, len(x), torch.int32))
        pipe = gb.ItemSampler(gb.ItemSet(edges.T[examples].int(), names="seeds"), **batching)
        pipe = pipe.sample_uniform_negative(whole, 1).sample_neighbor(whole, args.fanouts[::-1])
        loader = gb.DataLoader(pipe.transform(lambda batch: gb.exclude_seed_edges(batch, True)))
        del edges

        def loss_of(batch):
            h = encode(batch.input_nodes, batch.blocks)
            return pair_loss(h, *batch.compacted_seeds.T, batch.labels)
else:
    from torch_geometric.data import Data
    from torch_geometric.loader import LinkNeighborLoader
    from torch_geometric.nn import SAGEConv
    from torch_sparse import SparseTensor

    network = harness.Network(args, [SAGEConv(*size) for size in pairwise(widths)])
    loader = LinkNeighborLoader(
        Data(x=x, edge_index=edges),
        args.fanouts,
        edges[:, examples],
        neg_sampling="triplet",
        is_sorted=True,
        **batching,
    )

    def loss_of(batch):
        def apply(layer, number, h):
            rows = sum(batch.num_sampled_nodes[: depth - number])
            columns, row = batch.edge_index[:, : sum(batch.num_sampled_edges[: depth - number])]
            sizes = {"sparse_sizes": (rows, len(h)), "is_sorted": True, "trust_data": True}
            return layer((h, h[:rows]), SparseTensor(row=row, col=columns, **sizes))

        targets = torch.cat([batch.dst_pos_index, batch.dst_neg_index])
        return pair_loss(network(batch.x, apply), batch.src_index.repeat(2), targets, LABELS)


harness.measure(args, network, loader, loss_of)
