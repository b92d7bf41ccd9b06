defaults:
  - _common
  - _self_

_target_: retinalab.datasets.vessels.Drive
root: data/drive
