defaults:
  - _common
  - _self_

_target_: retinalab.datasets.refuge.Refuge
root: data/refuge
