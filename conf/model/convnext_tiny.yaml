# @package _global_
defaults:
  - timm
  - _self_

model:
  name: ConvNeXt-Tiny
  lr: 1e-4
  network:
    name: convnext_tiny.fb_in1k
    drop_path: 0.1
