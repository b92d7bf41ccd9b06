defaults:
  - patches
  - _self_

scale: 0.45  # a vessel's width in pixels follows the camera's field
