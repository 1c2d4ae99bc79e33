# @package _global_
# The GraphSAGE tutorial's set-up, with the loss over the seeds alone.
defaults:
  - override /dataset: cora
  - override /model: sage
  - override /sampler: preset/neighbor

model: {hidden: 64, dropout: 0.0}
train: {epochs: 100, lr: 0.01, weight_decay: 5e-4, patience: null}
