# @package _global_
defaults:
  - timm
  - _self_

model:
  name: EfficientNet-B0
  lr: 5e-4
  network:
    name: efficientnet_b0.ra_in1k
