defaults:
  - none
  - _self_

probability: 0.7
rotation: 15
scale: 0.1
shift: 0.1
flip_horizontal: 0.5
flip_vertical: 0.3
