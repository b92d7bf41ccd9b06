# @package _global_
defaults:
  - _network
  - _self_
  - override /transforms: grey_clahe
  - override /augment: geometric

model:
  name: LightCNN
  warmup: 0.05
  network:
    _target_: retinalab.models.networks.lightcnn.LightCnn
    widths: [16, 32, 64, 48, 48]
    stem_stride: 2
    activation: mfm
    dropout: 0.2

data:
  batch_size: 16

imf:
  band: 3-5
  working_size: 448  # also with no band, so that an ablation changes nothing but the filter
