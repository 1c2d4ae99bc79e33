seed: 0
train:
  epochs: 5
  max_steps: null
  lr: 0.01
  weight_decay: auto
  patience: auto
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
  _target_: gnnscale.nn.HAN
  hidden: 4
  layers: 1
  dropout: 0.5
  input_dropout: 0.0
  activation: relu
  norm: null
  residual: false
  name: han
  heads: 2
  attention_dropout: 0.5
  metapaths: null
  max_neighbors: 128
sampler:
  name: saint_walk
  _target_: gnnscale.sampling.Saint
  batch_size: auto
  walk_length: 2
  coverage: 50
hardware:
  name: cpu
  threads: 1
  precision: fp32
  memory: null
  processes: 1
  placement: auto
  replay: false
