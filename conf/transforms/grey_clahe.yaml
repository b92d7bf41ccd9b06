defaults:
  - colour
  - _self_

colour: grey
stretch: true
clahe: 2.0
