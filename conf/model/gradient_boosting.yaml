# @package _global_
defaults:
  - _head
  - _self_
  - override /features: pixels
  - override /transforms: for_features

model:
  name: Gradient boosting
  head:
    _target_: retinalab.models.heads.classical.BoostingHead
    rounds: 100
    rate: 0.1
    depth: 3
    balanced: true
