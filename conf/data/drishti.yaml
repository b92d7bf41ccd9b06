defaults:
  - _common
  - _self_

_target_: retinalab.datasets.drishti.Drishti
root: data/drishti
