# @package _global_
defaults:
  - _head
  - _self_
  - override /features: pixels
  - override /transforms: for_features

model:
  name: KNN
  head:
    _target_: retinalab.models.heads.classical.KnnHead
    neighbours: [5, 15, 45]
