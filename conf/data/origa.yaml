defaults:
  - _common
  - _self_

_target_: retinalab.datasets.glaucoma.Origa
root: data/origa
