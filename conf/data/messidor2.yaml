defaults:
  - _common
  - _self_

_target_: retinalab.datasets.retinopathy.Messidor2
root: data/messidor2
