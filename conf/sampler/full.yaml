name: full
_target_: gnnscale.sampling.Full
repeats: null
batch_size: null
