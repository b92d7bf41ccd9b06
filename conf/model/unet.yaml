# @package _global_
defaults:
  - _self_
  - override /transforms: even_1024
  - override /augment: patches

model:
  _target_: retinalab.methods.segmenter.Segmenter
  name: U-Net
  patch: 160  # the side of a training patch
  patches: 1024  # in an epoch
  lr: 1e-3
  weight_decay: 0.01
  schedule: cosine
  warmup: 0.05
  compile: auto
  monitor: aupr  # keep the epoch with the best validation loss, f1 or aupr; null keeps the last
  patience: null
  network:
    _target_: retinalab.models.networks.unet.Unet
    decoder: [96, 48, 24, 16]  # a width for each halving in the encoder
    tile: 512
    encoder:
      _target_: retinalab.models.networks.backbones.Timm
      name: resnet18.a1_in1k
      pretrained: true
      weights: null  # a local file in place of the hub's

data:
  batch_size: 16

trainer:
  max_epochs: 12
