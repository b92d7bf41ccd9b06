defaults:
  - _common
  - _self_

_target_: retinalab.datasets.vessels.Hrf
root: data/hrf
