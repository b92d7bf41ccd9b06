defaults:
  - _common
  - _self_

_target_: retinalab.datasets.diaretdb.Diaretdb
root: data/diaretdb
version: null  # 1 or 0; null takes 1 where both are found
