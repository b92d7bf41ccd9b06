defaults:
  - none
  - _self_

rotation: 180
scale: 0.25
flip_horizontal: 0.5
brightness: 0.05
contrast: 0.2
gamma: 0.15
