defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.glaucoma.Origa
root: data/origa
