# @package _global_
# A segmenter's settings for lesions, and for any structure without a preset of its own.
defaults:
  - override /transforms: even_1024
  - override /augment: patches

preset:
  name: lesions
  plain: null
  zoom: null

model:
  patch: 160  # the side of a training patch
  patches: 1024  # in an epoch
  monitor: aupr  # keep the epoch with the best validation loss, f1 or aupr; null keeps the last

data:
  batch_size: 16

trainer:
  max_epochs: 12
