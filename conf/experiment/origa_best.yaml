# @package _global_
# Our best for glaucoma in ORIGA.
defaults:
  - override /data: origa
  - override /model: ordinal
  - override /features: layers
  - override /transforms: disc

transforms:
  size: 336
  disc_share: 0.24

data:
  batch_size: 2

features:
  parts:
    registers:
      network:
        name: vit_small_patch14_reg4_dinov2.lvd142m
        pretrained: true
        weights: null
      layers: [5, 7, 9, 11]
    base:
      network:
        name: vit_base_patch14_dinov2.lvd142m
        pretrained: true
        weights: null
      layers: [5, 7, 9, 11]
    convnext:
      network:
        name: convnext_tiny.fb_in22k
        pretrained: true
        weights: null
      layers: [2]
      grid: 7

model:
  name: Probe of four networks
  head:
    c: [0.00001, 0.0001]
    cup_weight: 1.0
