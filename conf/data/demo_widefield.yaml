defaults:
  - _common
  - _self_

_target_: retinalab.datasets.widefield.WidefieldDemo
root: ${cache_dir}/generated
patients: 60
size: 2000  # half the width of a real frame, so the crop and stride are halved too
seed: 0
widefield:
  _target_: retinalab.imaging.widefield.Widefield
  crop: 512  # raw pixels round the disc; null keeps the whole retina
  stride: 2
  modalities: both  # or colour, or faf
  faf_clahe: 2.0
