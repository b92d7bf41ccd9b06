# @package _global_
# A segmenter's settings for vessels, arteries and veins.
defaults:
  - override /transforms: even_1024
  - override /augment: vessels

preset:
  name: vessels
  plain: [16, 32, 48, 64]
  zoom: null

model:
  patch: 96
  patches: 8192
  monitor: null
  lr: 1e-2

data:
  batch_size: 8

trainer:
  max_epochs: 5
