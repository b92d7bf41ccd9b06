defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.idrid.Idrid
root: data/idrid
