seed: 0
train:
  epochs: 9999
  max_steps: null
  lr: 0.01
  weight_decay: auto
  patience: null
  tensorboard: false
dataset:
  inductive: false
  half: false
  features: auto
  node2vec_p: 1.0
  node2vec_q: 1.0
  virtual_node: false
  virtual_edges: 0
  name: synthetic
  _target_: gnnscale.data.synthetic.Synthetic
  nodes: 120
  degree: 4
  width: 6
  classes: 3
  homophily: 0.6
  train_fraction: 0.2
  typed: true
  seed: 0
model:
  _target_: gnnscale.nn.Network
  hidden: 4
  layers: 2
  dropout: auto
  input_dropout: 0.0
  activation: relu
  norm: layer
  residual: false
  name: hgt
  layer: gnnscale.nn.HGT
  heads: 2
sampler:
  name: hgt_budget
  _target_: gnnscale.sampling.HGTBudget
  batch_size: 2
  layer_size: auto
hardware:
  name: cpu
  threads: 1
  precision: fp32
  memory: null
  processes: 1
  placement: auto
  replay: false
