# @package _global_
defaults:
  - /experiment/ird_retfound/_head
  - _self_

model:
  head:
    c: 1.0
    balanced: false
