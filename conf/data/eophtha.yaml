defaults:
  - _common
  - _self_

_target_: retinalab.data.datasets.lesions.EOphtha
root: data/eophtha
