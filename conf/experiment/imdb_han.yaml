# @package _global_
# HAN over the meta-paths through actors and directors, in full batch.
defaults:
  - override /dataset: imdb
  - override /model: han
  - override /sampler: full

model: {metapaths: [movie-actor-movie, movie-director-movie]}
train: {weight_decay: 0.005}
