# @package _global_
defaults:
  - lightcnn
  - _self_

model:
  name: Plain CNN
  network:
    activation: relu
