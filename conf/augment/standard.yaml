defaults:
  - none
  - _self_

rotation: 15
scale: 0.1
shift: 0.05
flip_horizontal: 0.5
flip_vertical: 0.5
brightness: 0.1
contrast: 0.15
