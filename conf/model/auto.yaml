# A recipe, picked once the graph has been read, replaces the keys that you do not set.
defaults: [sage, _self_]
name: auto
