# @package _global_
defaults:
  - _head
  - _self_
  - override /features: pixels
  - override /transforms: for_features

model:
  name: Logistic regression
  head:
    _target_: retinalab.models.heads.classical.LogisticHead
    c: [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1.0]
    balanced: true
