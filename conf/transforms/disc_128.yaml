defaults:
  - colour
  - _self_

size: 128
crop: disc
colour: grey
