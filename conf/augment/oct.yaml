# For B-scans: the layers keep their order, so there is no vertical flip and little rotation.
defaults:
  - none
  - _self_

rotation: 8
scale: 0.1
shift: 0.08
flip_horizontal: 0.5
contrast: 0.2
gamma: 0.25
