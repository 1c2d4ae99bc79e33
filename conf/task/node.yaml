name: node
_target_: gnnscale.tasks.NodeTask
metric: auto
positive: auto
threshold: auto
baselines: true
