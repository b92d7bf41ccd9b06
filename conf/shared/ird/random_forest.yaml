defaults:
  - _head
  - _self_

model:
  head:
    min_leaf: 1
    balanced: false
