name: saint_walk
_target_: gnnscale.sampling.Saint
batch_size: auto
walk_length: 2
coverage: 50
