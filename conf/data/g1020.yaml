defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.glaucoma.G1020
root: data/g1020
