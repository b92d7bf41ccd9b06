# @package _global_
defaults:
  - lightcnn
  - _self_

model:
  name: LightCNN-9
  network:
    widths: [48, 96, 192, 128, 128]
    stem_stride: 1
