defaults:
  - none
  - _self_

rotation: 180
scale: 0.25
flip_horizontal: 0.5
brightness: 0.02
jitter: 0.45
