name: hgt_budget
_target_: gnnscale.sampling.HGTBudget
batch_size: 1024
layer_size: auto
