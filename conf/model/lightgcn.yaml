defaults: [_network, _self_]
name: lightgcn
_target_: gnnscale.nn.LightGCN
hidden: 64
layers: 3
dropout: 0.0
ids: true
