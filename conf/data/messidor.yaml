defaults:
  - _common
  - _self_

_target_: retinalab.datasets.retinopathy.Messidor
root: data/messidor
