defaults:
  - none
  - _self_

shift_crop: 2
brightness: 0.05
contrast: 0.1
gamma: 0.1
