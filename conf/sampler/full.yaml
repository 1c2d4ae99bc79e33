name: full
_target_: gnnscale.sampling.Full
repeats: 1
batch_size: null
