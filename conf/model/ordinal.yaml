# @package _global_
defaults:
  - _head
  - _self_
  - override /features: layers
  - override /transforms: for_features

model:
  name: Ordinal probe
  reduction:
    components: null
  head:
    _target_: retinalab.models.heads.classical.OrdinalHead
    c: [0.0003, 0.001, 0.003, 0.01]
    ridge: 0.5
    cup_weight: 0.0  # also learn from the training images' cup-to-disc ratios, which only ORIGA has
