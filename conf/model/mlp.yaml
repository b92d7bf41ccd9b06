# @package _global_
defaults:
  - _head
  - _self_
  - override /features: pixels
  - override /transforms: for_features

model:
  name: MLP
  head:
    _target_: retinalab.models.heads.classical.MlpHead
    hidden: 64
    penalty: 1.0
    epochs: 200
