defaults:
  - patches
  - _self_

scale: 0.35  # a vessel's width in pixels follows the camera's field
