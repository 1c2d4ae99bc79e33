name: cluster
_target_: gnnscale.sampling.Cluster
batch_size: auto
parts: auto
partition: metis
input_fanout: auto
spread: true
