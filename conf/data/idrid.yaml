defaults:
  - _common
  - _self_

_target_: retinalab.datasets.idrid.Idrid
root: data/idrid
