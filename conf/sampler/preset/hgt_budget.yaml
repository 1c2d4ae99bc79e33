# @package sampler
defaults: [/sampler/hgt_budget@_here_, _self_]
layer_size: 512  # the default would take every neighbour of IMDB's few labelled movies
