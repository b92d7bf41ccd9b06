# @package _global_
model:
  lr: 2e-4
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.0
  layer_decay: 1.0
  class_weights: true
  mixup: 0.2  # the paper gives no value
  label_smoothing: 0.0
  monitor: f1_macro
  patience: 10
  calibrate: false
  network:
    drop_path: 0.0

data:
  balanced_sampler: true
  blended_pairs: 20

trainer:
  max_epochs: 40
  gradient_clip_val: 1.0
