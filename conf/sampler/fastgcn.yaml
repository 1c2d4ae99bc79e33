name: fastgcn
_target_: gnnscale.sampling.FastGCN
batch_size: 1024
layer_size: auto
