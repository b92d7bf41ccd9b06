defaults:
  - _common
  - _self_

_target_: retinalab.datasets.vessels.Chase
root: data/chase
