# @package _global_
# The same, with the budget sampler.
defaults:
  - imdb_hgt
  - override /sampler: preset/hgt_budget
