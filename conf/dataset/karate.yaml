defaults: [_common, _self_]
name: karate
_target_: gnnscale.datasets.synthetic.Karate
split_seed: 0
