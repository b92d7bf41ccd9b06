defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.retinopathy.Messidor
root: data/messidor
