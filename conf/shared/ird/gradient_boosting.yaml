defaults:
  - _head
  - _self_

model:
  head:
    balanced: false
