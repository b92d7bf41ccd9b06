# @package _global_
defaults:
  - _network
  - _self_
  - override /transforms: _retfound
  - override /augment: standard

model:
  name: ${retfound:title,${model.network.weights},RETFound}
  lr: 3e-4  # its authors' rule is 5e-3 x the images per step / 256
  weight_decay: 0.05
  warmup: 0.2
  layer_decay: 0.65
  label_smoothing: 0.1
  monitor: auto
  network:
    _target_: retinalab.models.networks.retfound.Retfound
    weights: RETFound_mae_natureCFP  # a hub name or a file, also RETFound-Green's
    antialias: null  # when position embeddings are resized; null is as its authors do
    dropout: 0.0
    drop_path: 0.2
    options: {}

data:
  batch_size: 16

trainer:
  max_epochs: 50
