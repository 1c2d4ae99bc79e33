defaults: [_network, _self_]
name: han
_target_: gnnscale.nn.HAN
layers: 1
heads: 8
attention_dropout: 0.5
metapaths: null
max_neighbors: 128
