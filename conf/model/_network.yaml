_target_: gnnscale.nn.Network
hidden: 128
layers: 2
dropout: 0.5
input_dropout: 0.0
activation: relu
norm: null
residual: false
