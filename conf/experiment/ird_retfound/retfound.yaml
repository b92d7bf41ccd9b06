# @package _global_
defaults:
  - /experiment/ird_retfound/_network
  - _self_

model:
  patience: 12
  network:
    dropout: 0.2  # the paper gives no value

trainer:
  max_epochs: 60
