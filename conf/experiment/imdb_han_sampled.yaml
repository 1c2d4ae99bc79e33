# @package _global_
# The same, on 10 neighbours for each meta-path.
defaults:
  - imdb_han
  - override /sampler: neighbor
