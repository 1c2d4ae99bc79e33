# @package _global_
# HGT in full batch.
defaults:
  - override /dataset: imdb
  - override /model: hgt
  - override /sampler: full

train: {lr: 0.005}
