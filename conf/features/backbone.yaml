# @package _global_
features:
  _target_: retinalab.models.features.fixed.Backbone
  network:
    _target_: retinalab.models.networks.backbones.Timm
    name: vit_small_patch14_dinov2.lvd142m
    pretrained: true
    weights: null  # a local file in place of the hub's
  pooling: null  # of a ViT's tokens; null is class_and_mean; or normed_mean, own

transforms:
  size: 448  # unless the chosen transforms have a size of their own
