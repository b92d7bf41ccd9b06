# @package _global_
# A segmenter's settings for the optic disc and cup.
defaults:
  - override /transforms: disc_288
  - override /augment: disc

preset:
  name: disc
  plain: null
  zoom: ${model.patch}

model:
  patch: 128
  patches: 2048
  monitor: null
  loss:
    _target_: retinalab.methods.segmentation.ImageDiceCrossEntropyLoss

data:
  batch_size: 8

trainer:
  max_epochs: 6
