# A grey crop round the disc, at the size that the features bring.
defaults:
  - _common
  - _self_

crop: disc
colour: grey
