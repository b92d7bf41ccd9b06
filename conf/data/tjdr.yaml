defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.lesions.Tjdr
root: data/tjdr
