# @package _global_
# The baseline for a model with data.covariates: those columns alone, on the same folds.
defaults:
  - _head
  - _self_
  - override /features: none
  - override /transforms: for_features

model:
  name: Covariates alone
  reduction:
    components: null
  head:
    _target_: retinalab.models.heads.classical.LogisticHead
    c: [1.0, 10.0, 0.1, 0.01]  # the first is kept unless another is clearly better
    balanced: false
