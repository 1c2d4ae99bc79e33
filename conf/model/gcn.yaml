defaults: [_network, _self_]
name: gcn
layer: gnnscale.nn.GCN
