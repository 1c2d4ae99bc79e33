defaults: [_network, _self_]
name: sign
_target_: gnnscale.nn.SIGN
input_dropout: auto
