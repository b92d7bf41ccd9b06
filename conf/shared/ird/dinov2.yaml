defaults:
  - _network
