name: gas
_target_: gnnscale.sampling.GAS
batch_size: auto
parts: auto
partition: metis
spread: true
