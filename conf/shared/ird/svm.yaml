defaults:
  - _head
  - _self_

model:
  head:
    c: 1.0
    balanced: false
