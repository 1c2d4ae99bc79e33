# @package _global_
# The GraphSAGE tutorial's full-batch GAT: 8 heads of 64.
defaults:
  - override /dataset: cora
  - override /model: gat
  - override /sampler: full

model: {hidden: 512, heads: 8, dropout: 0.0, input_dropout: 0.0, attention_dropout: 0.0}
train: {epochs: 100, lr: 0.01, weight_decay: 5e-4, patience: null}
