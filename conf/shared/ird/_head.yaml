model:
  inner_folds: 3
  calibrate: false
