defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.glaucoma.Acrima
root: data/acrima
