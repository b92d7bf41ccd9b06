# @package _global_
# The IMF + LightCNN paper's recipe. Its ablation: -m model=lightcnn,cnn imf.band=3-5,none
defaults:
  - override /data: diaretdb
  - override /split: holdout
  - override /transforms: grey_clahe
  - override /augment: geometric
  - override /model: lightcnn

transforms:
  crop: none

imf:
  band: 3-5
  working_size: 224

data:
  batch_size: 32

model:
  lr: 1e-4
  schedule: constant
  warmup: 0.0
  monitor: loss
  patience: 25  # the paper gives none; with two steps an epoch, batch norm takes ten epochs to settle
  calibrate: false

trainer:
  max_epochs: 50
