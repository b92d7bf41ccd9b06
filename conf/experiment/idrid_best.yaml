# @package _global_
# Our best for IDRiD's five grades, chosen on its training set.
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
      layers: [3, 5, 7]
      tiles: 4
    convnext:
      network:
        name: convnext_tiny.fb_in22k
        pretrained: true
        weights: null
      layers: [2, 3]
