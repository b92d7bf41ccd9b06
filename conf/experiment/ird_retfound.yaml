# @package _global_
# The inherited-disease paper's recipe. Each of its ten models gets the paper's settings for that model.
defaults:
  - _self_
  - override /data: uwa_ird
  - override /transforms: widefield
  - override /augment: widefield
  - override /model: retfound
