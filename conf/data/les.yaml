defaults:
  - _common
  - _self_

_target_: retinalab.datasets.vessels.Les
root: data/les
