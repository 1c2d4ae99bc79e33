defaults: [_common, _self_]
name: pyg
_target_: ???
directed: false
label: null
task: auto
split_seed: 0
split: null
folds: null
edge_features: null
