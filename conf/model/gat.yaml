defaults: [_network, _self_]
name: gat
layer: gnnscale.nn.GAT
heads: 4
output_heads: 1
input_dropout: auto
attention_dropout: auto
