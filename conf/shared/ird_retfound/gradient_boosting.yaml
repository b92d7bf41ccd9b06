# @package _global_
defaults:
  - /shared/ird_retfound/_head
  - _self_

model:
  head:
    balanced: false
