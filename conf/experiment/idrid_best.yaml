# @package _global_
# For IDRiD's five grades: our best in cross-validation on its training set.
defaults:
  - override /data: idrid
  - override /split: official
  - override /model: ordinal
  - override /features: layers
  - override /transforms: colour

transforms:
  size: 896
  even_light: true

data:
  batch_size: 1  # its tiles make a batch

features:
  parts:
    dinov2:
      network:
        name: vit_base_patch14_dinov2.lvd142m
      layers: [5, 7]
      tiles: 4
