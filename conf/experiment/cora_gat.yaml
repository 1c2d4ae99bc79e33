# @package _global_
# The set-up of Veličković et al. (2018).
defaults:
  - override /dataset: cora
  - override /model: gat
  - override /sampler: full

model:
  hidden: 64
  heads: 8
  output_heads: 1
  activation: elu
  dropout: 0.6
  input_dropout: 0.6
  attention_dropout: 0.6
train: {epochs: 1000, lr: 0.005, weight_decay: 5e-4, patience: 100}
