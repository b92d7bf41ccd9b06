# @package _global_
defaults:
  - timm
  - _self_

model:
  name: ResNet-50
  lr: 5e-4
  network:
    name: resnet50.a1_in1k
