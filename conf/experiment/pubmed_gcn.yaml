# @package _global_
# The set-up of Kipf and Welling (2017).
defaults:
  - override /dataset: pubmed
  - override /model: gcn
  - override /sampler: full

model: {hidden: 16, dropout: 0.5, input_dropout: 0.5}
train: {epochs: 200, lr: 0.01, weight_decay: 5e-4, patience: null}
