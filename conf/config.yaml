defaults:
  - _self_
  - dataset: synthetic
  - task: node
  - model: auto
  - sampler: neighbor
  - hardware: cpu
  - experiment: null

seed: 0
train:
  epochs: 200
  max_steps: null
  lr: 0.01
  weight_decay: auto
  patience: auto
  schedule: null
  clip: null
  validation: auto
  tensorboard: false
