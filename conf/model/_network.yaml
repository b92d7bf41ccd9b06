# @package _global_
defaults:
  - _fine_tuning
  - _self_

model:
  _target_: retinalab.methods.fine_tuning.FineTuneClassifier
  loss:  # or retinalab.methods.losses.FocalLoss, or any module that takes logits and targets
    _target_: retinalab.methods.losses.usual_loss  # cross-entropy, or the Huber loss for a number
  layer_decay: 1.0
  train_blocks: null  # freeze all but the head and this many last blocks
  checkpointing: false
  compile: auto  # on a GPU, when the training is long enough to repay it
  class_weights: false
  mixup: 0.0  # the Beta distribution's alpha
  label_smoothing: 0.0
  monitor: null  # keep the epoch with the best validation loss, auroc, mae...; auto is the main score; null keeps the last
  patience: null  # stop after this many epochs with no better one (by the loss, if there is no monitor)
  calibrate: true
