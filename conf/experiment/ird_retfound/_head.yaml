# @package _global_
model:
  inner_folds: 3
  calibrate: false
