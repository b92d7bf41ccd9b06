defaults:
  - none
  - _self_

rotation: 30
scale: 0.12
flip_horizontal: 0.5
camera: 0.7
cupping: 0.5
