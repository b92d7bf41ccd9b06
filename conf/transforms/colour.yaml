defaults:
  - _common
  - _self_

size: 224
