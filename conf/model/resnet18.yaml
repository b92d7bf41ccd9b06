# @package _global_
defaults:
  - timm
  - _self_

model:
  name: ResNet-18
  lr: 1e-3
  network:
    name: resnet18.a1_in1k
