name: shadow
_target_: gnnscale.sampling.Shadow
batch_size: 256
fanouts: [20, 10]
