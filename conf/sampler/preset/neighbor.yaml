# @package sampler
# A choice of its own, so that `sampler=` on the command line replaces all of it.
defaults: [/sampler/neighbor@_here_, _self_]
batch_size: 128
fanouts: [10, 10]
