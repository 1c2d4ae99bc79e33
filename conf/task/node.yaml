name: node
_target_: gnnscale.tasks.NodeTask
