defaults:
  - colour
  - _self_

size: 768
even_light: true
