# The whole field in colour, at the size that the features bring.
defaults:
  - _common
