defaults:
  - colour
  - _self_

size: 1024
even_light: true
