defaults:
  - _common
  - _self_

_target_: retinalab.datasets.glaucoma.G1020
root: data/g1020
