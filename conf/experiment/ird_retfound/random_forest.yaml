# @package _global_
defaults:
  - /experiment/ird_retfound/_head
  - _self_

model:
  head:
    min_leaf: 1
    balanced: false
