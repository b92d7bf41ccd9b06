# @package _global_
# Any timm model: model=timm model.network.name=...
defaults:
  - _network
  - _self_
  - override /augment: standard

model:
  name: ${model.network.name}
  lr: 3e-4
  weight_decay: 0.05
  warmup: 0.1
  monitor: auto
  network:
    _target_: retinalab.models.networks.backbones.Timm
    name: ???
    pretrained: true
    weights: null  # a local file in place of the hub's
    dropout: 0.0
    drop_path: 0.0
    options: {}  # passed to timm.create_model

trainer:
  max_epochs: 20
