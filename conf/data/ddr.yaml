defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.retinopathy.Ddr
root: data/ddr
