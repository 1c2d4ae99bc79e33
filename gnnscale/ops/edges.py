"""The primitives that samplers are made of. Node ids are int32 tensors throughout."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gnnscale.core.batch import Block, Scope
from gnnscale.core.graph import Graph
from gnnscale.ops.backends import backend
from gnnscale.ops.forms import Edges
from gnnscale.ops.keys import Key


def arange(count: int, like: Tensor) -> Tensor:
    """The ids below `count`, on the device of `like`."""
    return torch.arange(count, dtype=torch.int32, device=like.device)


def _with_data(graph: Graph, edges: Edges) -> Edges:
    edges = edges._replace(types=graph.types, edge_table=graph.edge_table, padded=graph.padded)
    positions = edges.positions
    if positions is None:
        return edges
    if graph.relation is not None:
        edges = edges._replace(relation=graph.relation.index_select(0, positions))
    if graph.weight is not None:
        edges = edges.times(graph.weight.index_select(0, positions))
    if graph.edge_rows is not None:
        edges = edges._replace(edge_rows=graph.edge_rows.index_select(0, positions))
    if graph.gives_edge_ids:
        ids = positions if graph.edge_ids is None else graph.edge_ids.index_select(0, positions)
        edges = edges._replace(edge_ids=ids)
    return edges


def in_edges(graph: Graph, nodes: Tensor) -> Edges:
    """All the incoming edges of each node."""
    return _with_data(
        graph, backend(nodes).sample_edges(graph, nodes, -1, None, graph.has_edge_data)
    )


def sample_edges(graph: Graph, nodes: Tensor, fanout: int, key: Key) -> Edges:
    """min(fanout, d) distinct edges of each node, drawn evenly and weighted d / min(fanout, d)."""
    edges = backend(nodes).sample_edges(graph, nodes, fanout, key, graph.has_edge_data)
    return _with_data(graph, edges)


def thin_edges(graph: Graph, nodes: Tensor, fanout: int, key: Key) -> Edges:
    """The edges u -> v whose uniform draw for u, the same for all v, is below fanout / d_v."""
    edges = backend(nodes).thin_edges(graph, nodes, fanout, key, graph.has_edge_data)
    return _with_data(graph, edges)


def edges_between(graph: Graph, nodes: Tensor, sources: Tensor, positions: bool = False) -> Edges:
    """The edges that reach `nodes` from any of `sources`."""
    edges = backend(nodes).edges_between(graph, nodes, sources, positions or graph.has_edge_data)
    return _with_data(graph, edges)


def induce_scopes(graph: Graph, scopes: Tensor, members: Tensor) -> Edges:
    """The edges inside each scope `members[scopes[s]:scopes[s + 1]]`, which is ascending.

    Sources are places in `members`, since a node may be in several scopes.
    """
    return _with_data(graph, backend(members).induce_scopes(graph, scopes, members))


def tally(graph: Graph, nodes: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct in-neighbours of `nodes`, and for each the sum of the `values` it points at."""
    return backend(nodes).tally(graph, nodes, values)


def reached(graph: Graph, nodes: Tensor, chunk: int) -> Tensor:
    """The nodes and their in-neighbours, ascending, looking at about `chunk` edges at a time."""
    found = nodes.new_zeros(graph.nodes, dtype=torch.bool).index_fill_(0, nodes.long(), True)
    for part in split(graph, nodes, chunk, 1, 1):
        found[backend(part).sample_edges(graph, part, -1, None, False).sources] = True
    return found.nonzero().squeeze(1).int()


def walk(graph: Graph, roots: Tensor, length: int, key: Key) -> Tensor:
    """A random walk against the edges from each root, as (length + 1, roots). Dead ends stay."""
    return backend(roots).walk(graph, roots, length, key)


def uniform(key: Key, ids: Tensor) -> Tensor:
    """A number in [0, 1) for each id; equal ids get equal numbers."""
    return backend(ids).uniform(key, ids)


def integers(key: Key, count: int) -> Tensor:
    """`count` whole numbers in [0, 2 ** 63)."""
    return backend(key.state).integers(key, count)


def relabel(known: Tensor, ids: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    """`known`, then the other distinct `ids` as they first appear; and `ids` as places in that.

    All ids are below `bound`.
    """
    return backend(ids).relabel(known, ids, bound, False)


def distinct(ids: Tensor, bound: int) -> Tensor:
    return relabel(ids[:0], ids, bound)[0]


def places_of(ids: Tensor, bound: int) -> Tensor:
    """For each id below `bound`, its place among the distinct `ids`, or -1."""
    return ids.new_full((bound,), -1).index_put_((ids,), arange(len(ids), ids).to(ids.dtype))


def ascending(values: Tensor) -> Tensor:
    """The distinct values, in order."""
    return backend(values).ascending(values)


def select(values: Tensor, wanted: Tensor) -> Tensor:
    """The values where `wanted` is true."""
    return values.masked_select(wanted)


def split(graph: Graph, nodes: Tensor, budget: int, node_cost: int, edge_cost: int) -> list[Tensor]:
    """`nodes` in runs that each cost at most `budget` and one node more."""
    spent = (graph.degree.index_select(0, nodes).long() * edge_cost + node_cost).cumsum(0)
    sizes = (spent // budget).unique_consecutive(return_counts=True)[1]
    return list(nodes.split(sizes.tolist()))


def per_edge(edges: Edges | Block, values: Tensor) -> Tensor:
    """Each destination's value, once for each of its edges."""
    return values.repeat_interleave(edges.indptr.diff(), output_size=len(edges.sources))


def row_sums(edges: Edges | Block) -> Tensor:
    """The sum of each destination's edge weights."""
    if edges.weight is None:
        return edges.indptr.diff().float()
    return torch.segment_reduce(edges.weight, "sum", offsets=edges.indptr, unsafe=True)


def join(*lists: Edges) -> Edges:
    """For each destination, its edges from all the lists."""
    indptr = torch.stack([edges.indptr for edges in lists]).sum(0)
    cursor = indptr[:-1]
    places = []
    for edges in lists:
        shift = per_edge(edges, cursor - edges.indptr[:-1])
        places.append(shift + arange(len(edges.sources), shift))
        cursor = cursor + edges.indptr.diff()

    def merged(parts: list[Any]) -> Any:
        if parts[0] is None:
            return None
        out = parts[0].new_empty(sum(map(len, parts)))
        for at, part in zip(places, parts, strict=True):
            out.index_copy_(0, at, part)
        return out

    weights = [
        torch.ones_like(edges.sources, dtype=torch.float32)
        if edges.weight is None
        else edges.weight
        for edges in lists
    ]
    return Edges(
        indptr,
        merged([edges.sources for edges in lists]),
        merged(weights),
        relation=merged([edges.relation for edges in lists]),
        types=lists[0].types,
        edge_ids=merged([edges.edge_ids for edges in lists]),
        edge_rows=merged([edges.edge_rows for edges in lists]),
        edge_table=lists[0].edge_table,
    )


def compact(block: Block) -> tuple[Block, Tensor]:
    """The block over a table of only the rows it reads, destinations first; and those rows."""
    kernels = backend(block.own)
    rows, sources = kernels.relabel(block.own, block.sources, block.table_rows, block.padded)
    compacted = replace(
        block,
        sources=sources,
        own=arange(block.destinations, rows),
        degree=block.degree.index_select(0, rows),
        ids=rows if block.ids is None else block.ids.index_select(0, rows),
        symmetric=False,
        chunk_of=None,
        fixed_table=None,
    )
    return compacted, rows


def real_rows(block: Block) -> Tensor:
    """Which of a padded block's destinations are not spare."""
    ids = block.destination_ids
    real = ids != ids[:1]
    real[:1].fill_(True)
    return real


def block_of(edges: Edges, own: Tensor, degree: Tensor, ids: Tensor | None = None) -> Block:
    return Block(
        edges.indptr,
        edges.sources,
        own,
        degree,
        ids,
        edges.weight,
        relation=edges.relation,
        types=edges.types,
        edge_ids=edges.edge_ids,
        edge_rows=edges.edge_rows,
        edge_table=edges.edge_table,
        padded=edges.padded,
    )


def graph_of(edges: Edges | Block, symmetric: bool = False) -> Graph:
    """Edges whose sources have been renumbered, as a graph to take more edges from."""
    return Graph(
        edges.indptr,
        edges.sources,
        symmetric,
        edges.weight,
        edges.relation,
        edges.types,
        edge_ids=edges.edge_ids,
        edge_rows=edges.edge_rows,
        edge_table=edges.edge_table,
        gives_edge_ids=edges.edge_ids is not None,
    )


def whole(graph: Graph, degree: Tensor, ids: Tensor | None = None) -> Block:
    """Every node with all its edges, without a copy."""
    edge_ids = graph.edge_ids
    if graph.gives_edge_ids and edge_ids is None:
        edge_ids = torch.arange(graph.edges, device=degree.device)
    own = arange(graph.nodes, degree)
    return Block(
        graph.indptr,
        graph.indices,
        own,
        degree,
        ids,
        graph.weight,
        graph.symmetric,
        graph.relation,
        graph.types,
        edge_ids,
        graph.edge_rows,
        graph.edge_table,
    )


def relation_indptr(block: Block) -> Tensor:
    """The block's `indptr`, with a row `v * relations + r` for destination v and relation r."""
    assert block.types is not None and block.relation is not None
    count = len(block.types.relations)
    firsts = torch.arange(block.destinations, device=block.own.device) * count
    sizes = (per_edge(block, firsts) + block.relation).bincount(
        minlength=count * block.destinations
    )
    return torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])


def own_scope(graph: Graph, nodes: Tensor) -> Scope:
    """Nodes that no other points at need none of the rest of the graph."""
    edges = in_edges(graph, nodes)
    reached, sources = relabel(nodes, edges.sources, graph.nodes)
    if len(reached) > len(nodes):
        return Scope(graph, nodes)
    apart = graph_of(edges._replace(sources=sources), graph.symmetric)
    return Scope(apart, arange(len(nodes), nodes), nodes)
