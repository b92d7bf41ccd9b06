# @package _global_
defaults:
  - /shared/ird_retfound/_head
  - _self_

model:
  head:
    c: 1.0
    balanced: false
