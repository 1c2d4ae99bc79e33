# @package sampler
defaults: [/sampler/cluster@_here_, _self_]
parts: 128
batch_size: 32
input_fanout: null
spread: false
