name: neighbor
_target_: gnnscale.sampling.Neighbor
batch_size: 1024
fanouts: 10
relation_fanouts: null
earlier: null
