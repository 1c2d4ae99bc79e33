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
  name: files
  _target_: gnnscale.data.files.Files
  path: graphs/arrays.npz
  edges: null
  nodes: null
  directed: false
  label: null
  task: auto
  split: null
  split_seed: 0
  id: null
  source: null
  target: null
  weight: null
  numeric: []
  categorical: []
  ignore: []
  decimal: null
model:
  _target_: gnnscale.nn.Network
  hidden: 4
  layers: 2
  dropout: 0.5
  input_dropout: 0.0
  activation: relu
  norm: null
  residual: false
  name: gcn
  layer: gnnscale.nn.GCN
sampler:
  name: shadow
  _target_: gnnscale.sampling.Shadow
  batch_size: 256
  fanouts:
  - 10
  - 5
hardware:
  name: cpu
  threads: 1
  precision: fp32
  memory: null
  processes: 1
  placement: auto
  replay: false
