# @package _global_
defaults:
  - _fine_tuning
  - _self_
  - override /transforms: even_1024
  - override /augment: patches

model:
  _target_: retinalab.methods.segmentation.FineTuneSegmenter
  patch: 160  # the side of a training patch
  patches: 1024  # in an epoch
  weight_decay: 0.01
  warmup: 0.05
  loss:  # or retinalab.methods.losses.FocalLoss, or any module that takes logits and a mask
    _target_: retinalab.methods.segmentation.DiceCrossEntropyLoss
  compile: auto
  monitor: aupr  # keep the epoch with the best validation loss, f1 or aupr; null keeps the last
  patience: null

data:
  batch_size: 16

trainer:
  max_epochs: 12
