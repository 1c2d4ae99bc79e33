defaults: [_network, _self_]
name: hgt
layer: gnnscale.nn.HGT
hidden: 64
heads: 4
dropout: auto
