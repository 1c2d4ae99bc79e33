defaults: [_common, _self_]
name: synthetic
_target_: gnnscale.datasets.synthetic.Synthetic
nodes: 20000
degree: 20
width: 64
classes: 10
homophily: 0.6
train_fraction: 0.2
typed: false
seed: 0
