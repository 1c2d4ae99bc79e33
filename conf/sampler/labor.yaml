name: labor
_target_: gnnscale.sampling.Labor
batch_size: 1024
fanouts: 10
relation_fanouts: null
