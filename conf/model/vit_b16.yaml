# @package _global_
defaults:
  - timm
  - _self_

model:
  name: ViT-B/16
  lr: 2e-4
  layer_decay: 0.75
  network:
    name: vit_base_patch16_224.augreg2_in21k_ft_in1k
    drop_path: 0.1
