# @package _global_
defaults:
  - _head
  - _self_
  - override /features: pixels
  - override /transforms: for_features

model:
  name: Random forest
  head:
    _target_: retinalab.models.heads.classical.ForestHead
    trees: 300
    min_leaf: 3
    balanced: true
