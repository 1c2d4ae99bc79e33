# @package _global_
# The set-up of Veličković et al. (2018).
defaults:
  - override /dataset: pubmed
  - override /model: gat
  - override /sampler: full

model:
  hidden: 64
  heads: 8
  output_heads: 8
  activation: elu
  dropout: 0.6
  input_dropout: 0.6
  attention_dropout: 0.6
train: {epochs: 1000, lr: 0.01, weight_decay: 1e-3, patience: 100}
