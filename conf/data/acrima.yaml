defaults:
  - _common
  - _self_

_target_: retinalab.datasets.glaucoma.Acrima
root: data/acrima
