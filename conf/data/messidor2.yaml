defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.retinopathy.Messidor2
root: data/messidor2
