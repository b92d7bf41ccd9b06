# @package _global_
defaults:
  - _fine_tuning
  - _self_
  - /preset: lesions  # replaced by disc or vessels where the masks are of those

model:
  _target_: retinalab.methods.segmentation.FineTuneSegmenter
  weight_decay: 0.01
  warmup: 0.05
  loss:  # or retinalab.methods.losses.FocalLoss, or any module that takes logits and a mask
    _target_: retinalab.methods.segmentation.DiceCrossEntropyLoss
  compile: auto
  patience: null
