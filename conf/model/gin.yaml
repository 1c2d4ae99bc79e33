defaults: [_network, _self_]
name: gin
layer: gnnscale.nn.GIN
hidden: 64
layers: 4
dropout: 0.0
projection: true
norm: batch
residual: true
classifier: true
expansion: 1
mlp_norm: batch
