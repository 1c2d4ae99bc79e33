# @package _global_
# GraphSAGE with neighbour sampling.
defaults:
  - override /dataset: pubmed
  - override /model: sage
  - override /sampler: neighbor

model: {hidden: 64, dropout: 0.5, input_dropout: 0.5}
train: {epochs: 200, lr: 0.01, weight_decay: 5e-4, patience: null}
