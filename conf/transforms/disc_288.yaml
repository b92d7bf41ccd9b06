# Wide enough to hold the disc in a 20 degree photograph, or when it was located off centre.
defaults:
  - disc
  - _self_

size: 288
disc_share: 0.6
detect_crops: true
