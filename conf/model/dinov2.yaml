# @package _global_
defaults:
  - timm
  - _self_

model:
  name: DINOv2-S
  lr: 1e-4
  layer_decay: 0.75
  network:
    name: vit_small_patch14_dinov2.lvd142m
    drop_path: 0.1
