defaults:
  - colour
  - _self_

crop: disc
