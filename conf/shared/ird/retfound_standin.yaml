defaults:
  - retfound
