name: ladies
_target_: gnnscale.sampling.Ladies
batch_size: 1024
layer_size: auto
