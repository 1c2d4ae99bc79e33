name: files
_target_: gnnscale.data.files.Files
path: null
directed: false
split_seed: 0
inductive: false
