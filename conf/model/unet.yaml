# @package _global_
defaults:
  - _segmenter
  - _self_

model:
  name: U-Net
  network:
    _target_: retinalab.models.networks.unet.Unet
    decoder: [96, 48, 24, 16]  # a width for each halving in the encoder
    tile: 512
    zoom: ${preset.zoom}  # find the disc, then segment a view of it with this side
    plain: ${preset.plain}  # the widths of a small U-Net without pretraining, in place of encoder and decoder
    encoder:
      _target_: retinalab.models.networks.backbones.Timm
      name: resnet18.a1_in1k
      pretrained: true
      weights: null  # a local file in place of the hub's
