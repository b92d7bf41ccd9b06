# @package _global_
# Any scikit-learn classifier or regressor as the head: model=sklearn model.head._target_=... Its arguments take a plus.
defaults:
  - _head
  - _self_
  - override /features: pixels
  - override /transforms: for_features

model:
  name: ${model.head._target_}
  head:
    _target_: ???
