defaults: [_network, _self_]
name: sage
layer: gnnscale.nn.SAGE
aggregator: mean
normalize: false
per_relation: false
