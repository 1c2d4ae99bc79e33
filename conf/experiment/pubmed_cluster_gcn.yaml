# @package _global_
# PyG's Cluster-GCN tutorial.
defaults:
  - override /dataset: pubmed
  - override /model: gcn
  - override /sampler: preset/cluster

model: {hidden: 16, dropout: 0.5}
train: {epochs: 50, lr: 0.01, weight_decay: 5e-4, patience: null}
