name: karate
_target_: gnnscale.data.synthetic.Karate
split_seed: 0
inductive: false
