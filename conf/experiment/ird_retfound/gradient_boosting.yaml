# @package _global_
defaults:
  - /experiment/ird_retfound/_head
  - _self_

model:
  head:
    balanced: false
