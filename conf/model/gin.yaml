defaults: [_network, _self_]
name: gin
layer: gnnscale.nn.GIN
projection: true
norm: batch
residual: true
classifier: true
expansion: 1
mlp_norm: batch
