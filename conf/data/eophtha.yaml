defaults:
  - _common
  - _self_

_target_: retinalab.datasets.lesions.EOphtha
root: data/eophtha
