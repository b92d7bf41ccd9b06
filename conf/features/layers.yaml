# @package _global_
# Statistics of frozen networks' inner layers. Each part has an equal say; drop one with ~features.parts.NAME.
features:
  _target_: retinalab.models.features.layers.LayerStatistics
  parts:
    dinov2:
      network:
        name: vit_small_patch14_dinov2.lvd142m
        pretrained: true
        weights: null  # a local file in place of the hub's
      layers: [5, 7, 9, 11]  # a ViT's blocks or a CNN's stages, from 0
      tiles: 1  # along each side
      grid: null  # null is each channel's mean and spread; a number keeps the means of so many cells a side

transforms:
  size: 448  # unless the chosen transforms have a size of their own
