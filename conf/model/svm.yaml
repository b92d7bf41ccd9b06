# @package _global_
defaults:
  - _head
  - _self_
  - override /features: pixels
  - override /transforms: for_features

model:
  name: SVM
  head:
    _target_: retinalab.models.heads.classical.SvmHead
    c: [0.3, 1.0, 3.0]
    width: 1.0
    balanced: true
    max_samples: 6000  # of more training images than this, a subset is used
