defaults: [_common, _self_]
name: pyg
_target_: ???
directed: false
label: null
task: auto
split_seed: 0
