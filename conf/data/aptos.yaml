defaults:
  - _common
  - _self_

_target_: retinalab.datasets.retinopathy.Aptos
root: data/aptos
