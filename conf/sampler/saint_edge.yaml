name: saint_edge
_target_: gnnscale.sampling.SaintEdge
batch_size: auto
coverage: 50
