# @package _global_
model:
  _target_: retinalab.methods.fitted_head.FittedHead
  features: ${features}
  reduction:
    _target_: retinalab.models.heads.reduction.Reduction
    standardise: true
    components: 200  # a count, a share of the variance such as 0.95, or null for no PCA
    lda_features: null  # null for no LDA
  head:  # where a setting is a list, each fold takes the first value that scores about as well as the best
    _partial_: true
  covariate_weight: [1.0, 0.1]  # the total variance of data.covariates over that of the reduced features
  inner_folds: 5
  calibrate: true
