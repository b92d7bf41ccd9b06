defaults:
  - _common
  - _self_

_target_: retinalab.datasets.retinopathy.Ddr
root: data/ddr
