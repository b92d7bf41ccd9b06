# @package _global_
# Plans its own views and networks from the data and a budget, and chooses among them within each fold.
defaults:
  - _self_
  - override /augment: standard  # for a plan that fine-tunes

model:
  _target_: retinalab.methods.auto.Auto
  name: Auto
  minutes: 10  # on two cores with bf16 or, where the run has one, on a GPU
  retfound: null  # a file or a hub name: RETFound is then used too
  networks:
    dinov2:
      title: DINOv2-S
      network:
        name: vit_small_patch14_dinov2.lvd142m
        pretrained: true
        weights: null  # a local file in place of the hub's
      layers: [5, 7, 9, 11]  # a ViT's blocks or a CNN's stages, from 0
      cost: 1  # of an image, over that of DINOv2-S
  tile: 224  # what a frozen network sees at a time
  calibrate: true
  fine_tune: auto  # where there are 2,000 samples and the budget covers it; or true, or false
  epochs: ${trainer.max_epochs}
  fine_tuning:
    _target_: retinalab.methods.auto.PlannedFineTuning
    _partial_: true
    lr: 1e-4
    weight_decay: 0.05
    layer_decay: 0.75
    warmup: 0.1
    monitor: auto

trainer:
  max_epochs: 10
