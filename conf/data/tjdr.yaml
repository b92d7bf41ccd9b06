defaults:
  - _common
  - _self_

_target_: retinalab.datasets.lesions.Tjdr
root: data/tjdr
