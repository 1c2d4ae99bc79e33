defaults:
  - full@candidates.full
  - neighbor@candidates.neighbor
  - cluster@candidates.cluster
  - _self_
name: auto
