# @package _global_
# The GraphSAGE tutorial's full-batch GCN.
defaults:
  - override /dataset: cora
  - override /model: gcn
  - override /sampler: full

model: {hidden: 64, dropout: 0.0}
train: {epochs: 100, lr: 0.01, weight_decay: 5e-4, patience: null}
