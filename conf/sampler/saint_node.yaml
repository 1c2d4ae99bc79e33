name: saint_node
_target_: gnnscale.sampling.SaintNode
batch_size: auto
coverage: 50
