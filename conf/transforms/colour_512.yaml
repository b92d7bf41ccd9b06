defaults:
  - colour
  - _self_

size: 512
