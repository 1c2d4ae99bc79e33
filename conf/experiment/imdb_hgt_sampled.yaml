# @package _global_
# The same, with the budget sampler.
defaults:
  - imdb_hgt
  - override /sampler: hgt_budget

sampler: {layer_size: 512}  # the default would take every neighbour of so few labels
