# @package _global_
# The curvelet + MOD-POA ELM paper's recipe. Its comparison: -m model=knn,svm,mlp, and -m search=none,poa,...
defaults:
  - _self_
  - override /data: origa
  - override /transforms: disc_128
  - override /features: curvelet
  - override /model: elm

split:
  repeats: 10

features:
  scales: [2, 3]
  pool: 1
  log: false

model:
  inner_folds: 3
  calibrate: false
  reduction:
    components: 32
    lda_features: 28
