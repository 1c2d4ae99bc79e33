defaults: [_network, _self_]
name: gat
layer: gnnscale.nn.GAT
heads: 4
output_heads: 1
attention_dropout: 0.0
