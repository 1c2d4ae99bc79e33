defaults: [_network, _self_]
name: mlp
layer: gnnscale.nn.Dense
