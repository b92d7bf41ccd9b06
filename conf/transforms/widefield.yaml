defaults:
  - colour
  - _self_

size: 256
input_size: 224
